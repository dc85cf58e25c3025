// Runs Workers on workerd, each on a loopback port of its own and all bound to one D1 database.
// It reads them from the first line of standard input, prints their URLs as one line of JSON,
// and stops when standard input closes, as it does when the parent dies.
import { createInterface } from "node:readline";
import { Miniflare, Response } from "miniflare";

// Miniflare's exit hook kills workerd and removes its files.
process.on("SIGHUP", () => process.exit(1));
const input = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const workers = JSON.parse((await input.next()).value);

const miniflare = new Miniflare({
  host: "127.0.0.1",
  port: 0,
  cf: false,
  telemetry: { enabled: false },
  handleRuntimeStdio(stdout, stderr) {
    stdout.pipe(process.stderr);
    stderr.pipe(process.stderr);
  },
  workers: workers.map(({ name, script, bindings }) => ({
    name,
    modules: [{ type: "ESModule", path: `${name}.js`, contents: script }],
    bindings,
    compatibilityDate: "2026-04-01",
    d1Databases: { DB: "daybook" },
    outboundService: () => new Response("outbound requests are off", { status: 403 }),
    // Requests go straight to the Worker, past Node and miniflare's router.
    unsafeDirectSockets: [{ host: "127.0.0.1", port: 0 }],
  })),
});

const urls = {};
for (const { name } of workers) urls[name] = (await miniflare.unsafeGetDirectURL(name)).origin;
console.log(JSON.stringify(urls));

await input.next();
await miniflare.dispose();
