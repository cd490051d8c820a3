// The live view of the cluster.

const POLL_MILLISECONDS = 1000;

const percent = (fraction) => `${Math.round(100 * fraction)}%`;
const size = (bytes) => (bytes >= 2 ** 30 ? `${(bytes / 2 ** 30).toFixed(1)} GB` : `${Math.ceil(bytes / 2 ** 20)} MB`);

/** `rate` turns a running total and its value at the last poll into a growth per second. */
function showNode(card, node, before, rate) {
  const show = (name, text, fraction) => {
    card.querySelector(`.${name}`).textContent = text;
    card.querySelector(`.${name}-bar`).style.width = percent(fraction);
  };
  const showTime = (name, key) => {
    const fraction = Math.min(1, rate(node[key], before?.[key]));
    show(name, `${percent(fraction)} now · ${node[key].toFixed(1)} s in all`, fraction);
  };
  const showMemory = (name, needed, free) => show(name, `${size(needed)} of ${size(free)}`, needed / free);
  const threads = `${node.threads} ${node.threads === 1 ? "thread" : "threads"}`;
  card.querySelector("h3").textContent = node.address;
  card.querySelector(".hardware").textContent = [node.device, node.kernels, threads].join(" · ");
  show("share", percent(node.share), node.share);
  showMemory("memory", node.memory_bytes, node.free_memory_bytes);
  for (const part of card.querySelectorAll(".gpu")) part.hidden = !node.gpu_memory_bytes;
  if (node.gpu_memory_bytes) showMemory("gpu-memory", node.gpu_memory_bytes, node.free_gpu_memory_bytes);
  showTime("compute", "compute_seconds");
  showTime("wait", "wait_seconds");
}

function showState(state, before) {
  const rate = (total, earlier) => Math.max(0, (total - earlier) / (state.seconds - before?.seconds)) || 0;
  byId("model").textContent = state.model;
  byId("attach").hidden = !state.has_vision;
  showProblem("failure", state.failure ?? "");
  const summary = {
    "Model": state.model,
    "Speed": `${rate(state.generated_tokens, before?.generated_tokens).toFixed(1)} tokens/s`,
    "Requests": `${state.running} running · ${state.waiting} waiting`,
    "Split": state.nodes.length > 1 ? `by ${state.split}` : "none",
    "Context": `${count(state.context)} tokens`,
    "KV cache": `${count(state.kv_pages_in_use)} of ${count(state.kv_pages)} pages in use`,
    "Generated": `${count(state.generated_tokens)} tokens`,
    "Prompts": `${count(state.prompt_tokens)} tokens · ${count(state.cached_tokens)} cached`,
  };
  byId("summary").replaceChildren(
    ...Object.entries(summary).flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));

  const cards = byId("nodes");
  while (cards.children.length > state.nodes.length) cards.lastElementChild.remove();
  while (cards.children.length < state.nodes.length) cards.append(byId("node").content.cloneNode(true));
  state.nodes.forEach((node, rank) =>
    showNode(cards.children[rank], node, before?.nodes.find((old) => old.address === node.address), rate));
}

/** Ends only when the user declines to give a key. */
async function watchCluster() {
  byId("enter-key").hidden = true;
  let before;
  for (;;) {
    if (document.hidden) {
      before = undefined;
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    try {
      const state = { ...(await (await callServer("cluster")).json()), seconds: performance.now() / 1000 };
      showState(state, before);
      before = state;
    } catch (error) {
      showProblem("failure", describeError(error));
      if (error.status === 401) break;
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
  byId("enter-key").hidden = false;
}

byId("enter-key").onclick = watchCluster;
watchCluster();
