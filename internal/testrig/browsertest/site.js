// Runs program.wasm, in a page or as a worker.
if (!globalThis.document) {
  importScripts("wasm_exec.js");
  onmessage = async event => postMessage(await run(event.data));
}

var output = "";

// Package testing collects an Example's output in a temporary file. A page has none, so this is the one.
const exampleFile = {fd: 3, bytes: []};
Object.assign(fs, {
  open(path, flags, mode, done) {
    if (!path.includes("go-example-stdout")) return done(Object.assign(new Error(), {code: "ENOSYS"}));
    exampleFile.bytes = [];
    done(null, exampleFile.fd);
  },
  fstat: (fd, done) => done(null, new Proxy({isDirectory: () => false}, {get: (stat, field) => stat[field] ?? 0})),
  read(fd, buffer, offset, length, position, done) {
    const part = exampleFile.bytes.slice(position, position + length);
    buffer.set(part, offset);
    done(null, part.length);
  },
  close: (fd, done) => done(null),
  unlink: (path, done) => done(null),
});

async function run(argv) {
  output = "";
  const decoder = new TextDecoder();
  fs.writeSync = (fd, bytes) => {
    if (fd === exampleFile.fd) exampleFile.bytes.push(...bytes);
    else output += decoder.decode(bytes, {stream: true});
    return bytes.length;
  };
  const go = new Go();
  go.argv = argv;
  const {instance} = await WebAssembly.instantiateStreaming(fetch("program.wasm"), go.importObject);
  return new Promise(resolve => {
    const fail = error => resolve({output: output + "\n" + (error?.stack ?? error), status: -1});
    go.exit = status => resolve({output, status});
    addEventListener("error", event => fail(event.error));
    go.run(instance).catch(fail);
  });
}

function runInWorker(argv) {
  const worker = new Worker("site.js");
  worker.postMessage(argv);
  return new Promise((resolve, reject) => {
    worker.onmessage = event => resolve(event.data);
    worker.onerror = event => reject(new Error(event.message));
  }).finally(() => worker.terminate());
}
