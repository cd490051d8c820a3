// The conversation.

/** A question and its answer, with their view. */
class Turn {
  answer = "";
  #reasoning = element("div", "");
  #folded = element("details", "reasoning", element("summary", "", "Reasoning"), this.#reasoning);
  #shown = element("div", "answer");
  #answerText = new AnswerText(this.#shown);

  constructor(text, images) {
    this.text = text;
    this.images = images;
    this.#folded.hidden = true;
    const question = element("div", "question", ...images.map(picture), text);
    this.view = element("article", "turn", question, this.#folded, this.#shown);
    this.view.ariaBusy = true;
  }

  get hasBegun() {
    return Boolean(this.answer) || !this.#folded.hidden;
  }

  get question() {
    const parts = this.images.map((url) => ({ type: "image_url", image_url: { url } }));
    return { role: "user", content: parts.length > 0 ? [...parts, { type: "text", text: this.text }] : this.text };
  }

  get messages() {
    return [this.question, { role: "assistant", content: this.answer }];
  }

  add({ content, reasoning_content: reasoning }) {
    if (reasoning) {
      this.#folded.hidden = false;
      this.#reasoning.append(reasoning);
    }
    if (content) {
      // A template that leaves the space after "Assistant:" to the model writes it itself in earlier turns.
      const text = this.answer ? content : content.replace(/^ /, "");
      this.answer += text;
      this.#answerText.append(text);
    }
  }

  end(note) {
    this.#answerText.endLine();
    this.view.append(element("p", "note", note));
    this.view.ariaBusy = false;
  }
}

/** The finished turns that the model is still shown. */
let remembered = [];
/** The AbortController of the answer that is under way. */
let answering = null;

const scrollToEnd = () => byId("scroller").scrollTo(0, byId("scroller").scrollHeight);

/** Makes a change to the conversation, and keeps its end in view unless the reader has scrolled away. */
function following(change) {
  const scroller = byId("scroller");
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (isAtEnd) scrollToEnd();
}

function requestAnswer(earlier, turn, signal) {
  const system = byId("system").value.trim();
  const temperature = byId("temperature").valueAsNumber;
  const messages = [...earlier.flatMap((old) => old.messages), turn.question];
  if (system) messages.unshift({ role: "system", content: system });
  const body = JSON.stringify({
    model: byId("model").textContent,
    messages,
    stream: true,
    stream_options: { include_usage: true },
    ...(!Number.isNaN(temperature) && { temperature }),
  });
  return callServer("v1/chat/completions", { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
}

/** Leaves out the older half of the turns until the rest fit. If the question alone does not, nothing is forgotten. */
async function requestAnswerThatFits(turn, signal) {
  for (let kept = remembered; ; kept = kept.slice(Math.ceil(kept.length / 2))) {
    try {
      const response = await requestAnswer(kept, turn, signal);
      const forgotten = remembered.splice(0, remembered.length - kept.length);
      for (const old of forgotten) old.view.classList.add("forgotten");
      if (forgotten.length > 0) {
        const which = forgotten.length === 1 ? "turn" : `${forgotten.length} turns`;
        const note = element("p", "note", `The context was full, so the model no longer sees the oldest ${which}.`);
        following(() => turn.view.prepend(note));
      }
      return response;
    } catch (error) {
      const isTooLong = error.code === "context_length_exceeded" || error.status === 413;
      if (!isTooLong || kept.length === 0) throw error;
    }
  }
}

/** Resolves to the note that goes under the answer. */
async function streamAnswer(turn, signal) {
  const notes = [];
  let start;
  for await (const { choices, usage } of readEvents(await requestAnswerThatFits(turn, signal))) {
    const { delta, finish_reason: reason } = choices[0] ?? {};
    if (delta?.content || delta?.reasoning_content) {
      start ??= performance.now();
      following(() => turn.add(delta));
    }
    if (reason === "length") notes.push("The context is full; the next message makes room");
    if (usage) {
      const tokens = usage.completion_tokens;
      notes.push(`${count(tokens)} ${tokens === 1 ? "token" : "tokens"}`);
      const seconds = (performance.now() - start) / 1000;
      if (tokens > 1 && seconds > 0) notes.push(`${((tokens - 1) / seconds).toFixed(1)} tokens/s`);
      notes.push(`prompt ${count(usage.prompt_tokens)}, ${count(usage.prompt_tokens_details?.cached_tokens ?? 0)} cached`);
    }
  }
  return notes.join(" · ");
}

function setMessage(text) {
  const message = byId("message");
  if (message.value !== text) message.value = text;
  message.style.height = "auto";
  message.style.height = `${message.scrollHeight}px`;
}

function setAnswering(controller) {
  answering = controller;
  if (byId("composer").contains(document.activeElement)) byId("message").focus();
  byId("send").hidden = Boolean(controller);
  byId("stop").hidden = !controller;
}

/** Puts a question that got no answer back where it was typed. */
function takeBack(turn) {
  turn.view.remove();
  setMessage([turn.text, byId("message").value].filter(Boolean).join("\n"));
  turn.images.forEach(attachImage);
}

async function send() {
  const turn = new Turn(byId("message").value.trimEnd(), attachedImages());
  if (answering || (!turn.text && turn.images.length === 0)) return;
  setMessage("");
  showProblem("error", "");
  byId("attachments").replaceChildren();
  byId("turns").append(turn.view);
  scrollToEnd();
  setAnswering(new AbortController());
  const { signal } = answering;
  let note;
  try {
    note = await streamAnswer(turn, signal);
  } catch (error) {
    if (!signal.aborted) showProblem("error", describeError(error));
    if (turn.hasBegun) note = signal.aborted ? "Stopped" : "Cut short";
  }
  setAnswering(null);
  if (!turn.view.isConnected) return;
  if (note === undefined) return takeBack(turn);
  following(() => turn.end(note));
  remembered.push(turn);
}

function showCluster(isShown) {
  byId("show-cluster").ariaPressed = document.body.classList.toggle("shows-cluster", isShown);
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  send();
};
byId("message").oninput = ({ target }) => setMessage(target.value);
byId("message").onkeydown = (event) => {
  const hasShiftKey = !matchMedia("(pointer: coarse)").matches;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasShiftKey) return;
  event.preventDefault();
  send();
};
byId("stop").onclick = () => answering?.abort();
document.onkeydown = (event) => {
  if (event.key === "Escape") answering?.abort();
};
byId("new-chat").onclick = () => {
  answering?.abort();
  remembered = [];
  byId("turns").replaceChildren();
  showProblem("error", "");
  showCluster(false);
  byId("message").focus();
};
byId("show-settings").onclick = ({ target }) => {
  byId("settings").hidden = !byId("settings").hidden;
  target.ariaExpanded = !byId("settings").hidden;
  showCluster(false);
};
byId("show-cluster").onclick = () => showCluster();
