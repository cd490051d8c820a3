// Calls to the server, and what the other scripts share.

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");

/** Strings among the children become text, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** An empty text hides the element. */
function showProblem(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).hidden = !text;
}

class ServerError extends Error {
  constructor({ message, code }, status) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

/** Resolves to whether a key was given. It is kept for this tab only. */
function askForKey() {
  const dialog = byId("key-dialog");
  if (!dialog.open) {
    byId("key-hint").textContent = sessionStorage.getItem("key")
      ? "The server refused that key. Try again."
      : "It is the one that dllama serve was given, or printed when it started.";
    byId("key").value = dialog.returnValue = "";
    dialog.showModal();
  }
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (dialog.returnValue) sessionStorage.setItem("key", byId("key").value.trim());
      resolve(Boolean(dialog.returnValue));
    }, { once: true });
  });
}

/** Like fetch, with the API key. Throws ServerError unless the status is good. */
async function callServer(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...options, headers, cache: "no-store" });
  if (response.ok) return response;
  if (response.status === 401 && (await askForKey())) return callServer(path, options);
  const body = await response.json().catch(() => null);
  throw new ServerError(body?.error ?? { message: `The server answered ${response.status}.` }, response.status);
}

/** Yields the objects of a stream of server-sent events. */
async function* readEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new ServerError(event.error);
      yield event;
    }
  }
  throw new ServerError({ message: "The connection ended before the answer did." });
}

const describeError = (error) => (error instanceof TypeError ? "The server cannot be reached." : error.message);
