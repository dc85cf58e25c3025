try {
  const go = new Go();
  const {instance} = await WebAssembly.instantiateStreaming(fetch("editor.wasm"), go.importObject);
  await go.run(instance);
} catch (error) {
  Object.assign(document.getElementById("status"), {textContent: `The editor could not start: ${error}`, className: "problem"});
}
