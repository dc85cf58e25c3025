// Fetches the editor, which is a Go program, and runs it.
const status = document.getElementById("status");
const progress = document.getElementById("progress");

async function showProgress(response) {
  const length = Number(response.headers.get("Uncompressed-Length"));
  const reader = response.body.getReader();
  let received = 0;
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    received += part.value.length;
    if (length > 0) progress.value = received / length;
  }
}

let problem = "The editor could not be loaded. Check your connection, then reload.";
try {
  const go = new Go();
  const response = await fetch("editor.wasm");
  const [, {instance}] = await Promise.all([
    showProgress(response.clone()),
    WebAssembly.instantiateStreaming(response, go.importObject),
  ]);
  progress.hidden = true;
  status.textContent = "Opening your drawing…";
  problem = "The editor has stopped. Reload to go on from the last save.";
  await go.run(instance); // It returns only if the program fails.
} catch (error) {
  console.error(error);
}
progress.hidden = true;
status.textContent = problem;
status.className = "problem";
document.getElementById("editor").inert = true;
