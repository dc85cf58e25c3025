// The live tail asks for this same view, limited to newer events, and moves its rows over.
// The server has escaped them, and a parsed document runs no script.
"use strict";

const log = document.getElementById("log");
const statusLine = document.getElementById("status");
const maxRows = 500;

async function fetchNewer() {
  const url = new URL(location.href);
  url.username = url.password = "";
  url.searchParams.set("after", log.dataset.through);
  const response = await fetch(url, { signal: AbortSignal.timeout(30000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("log")) {
    throw new Error(page.querySelector("h1")?.textContent ?? "The request was refused");
  }
  return page;
}

function addRows(page) {
  const newer = page.getElementById("log");
  const body = log.tBodies[0];
  const rows = [...newer.tBodies[0].rows];
  // If there are more than a page holds, the old rows would follow after a hole.
  if (page.querySelector("a[rel=next]") || Number(newer.dataset.through) < Number(log.dataset.through)) {
    body.replaceChildren(...rows);
  } else {
    body.prepend(...rows);
  }
  while (body.rows.length > maxRows) {
    body.deleteRow(-1);
  }
  log.dataset.through = newer.dataset.through;
  if (rows.length > 0) {
    log.hidden = false;
    document.getElementById("none")?.remove();
    // The links to older pages start from rows that may be gone. Pausing brings them back.
    document.getElementById("pages").hidden = true;
  }
}

// say changes the text only if it differs, so that a screen reader does not repeat it.
function say(text) {
  if (statusLine.textContent !== text) {
    statusLine.textContent = text;
  }
}

async function poll() {
  try {
    if (!document.hidden) {
      addRows(await fetchNewer());
    }
    say("Live. New events appear at the top.");
  } catch (error) {
    say(`${error.message}. Trying again.`);
  }
  setTimeout(poll, Number(log.dataset.pause));
}

poll();
