#include "root/api/status.h"

#include "root/api/api_json.h"
#include "root/text/utf8.h"
#include "root/vision/vision.h"

namespace dllama {
namespace {

std::string heading(std::string_view name, std::string_view help) {
  return fmt::format("# HELP dllama_{0} {1}\n# TYPE dllama_{0} {2}\n", name, help,
                     name.ends_with("_total") ? "counter" : "gauge");
}

std::string escaped_label(std::string_view text) {
  return replace_all(replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\""), "\n", "\\n");
}

}  // namespace

std::string to_cluster_json(const Status& status) {
  ApiJson nodes = ApiJson::array();
  for (const NodeStatus& node : status.nodes) {
    nodes.push_back({{"address", node.address},
                     {"device", node.info.device},
                     {"kernels", node.info.kernels},
                     {"threads", node.info.threads},
                     {"share", node.share},
                     {"memory_bytes", node.memory_bytes},
                     {"free_memory_bytes", node.info.free_memory},
                     {"gpu_memory_bytes", node.gpu_memory_bytes},
                     {"free_gpu_memory_bytes", node.info.free_gpu_memory},
                     {"compute_seconds", node.compute_seconds},
                     {"wait_seconds", node.wait_seconds}});
  }
  return to_text({{"model", status.model},
                  {"context", status.context},
                  {"has_vision", status.has_vision},
                  {"failure", status.failure.empty() ? ApiJson() : ApiJson(status.failure)},
                  {"split", status.splits_layers ? "layers" : "tensors"},
                  {"running", status.running},
                  {"waiting", status.waiting},
                  {"kv_pages", status.kv_pages},
                  {"kv_pages_in_use", status.kv_pages_in_use},
                  {"generated_tokens", status.totals.generated_tokens},
                  {"prompt_tokens", status.totals.prompt_tokens},
                  {"cached_tokens", status.totals.cached_tokens},
                  {"nodes", nodes}});
}

std::string to_metrics(const Status& status, const Vision* vision) {
  std::string text;
  const auto add = [&](std::string_view name, auto value, std::string_view help) {
    text += fmt::format("{}dllama_{} {}\n", heading(name, help), name, value);
  };
  const auto add_for_nodes = [&](std::string_view name, auto member, std::string_view help) {
    text += heading(name, help);
    for (const NodeStatus& node : status.nodes)
      text += fmt::format("dllama_{}{{node=\"{}\"}} {}\n", name, escaped_label(node.address), node.*member);
  };
  const Scheduler::Totals& totals = status.totals;
  add("model_loaded", status.failure.empty() ? 1 : 0, "Whether the model is loaded.");
  add("requests_running", status.running, "Requests that hold KV pages.");
  add("requests_waiting", status.waiting, "Requests in the queue.");
  add("requests_total", status.requests, "Queued requests that have ended.");
  add("requests_cancelled_total", status.cancelled_requests, "Requests whose client hung up.");
  add("requests_failed_total", status.failed_requests, "Queued requests that ended in an error.");
  add("prompt_tokens_total", totals.prompt_tokens, "Tokens of prompts, cached ones too.");
  add("cached_tokens_total", totals.cached_tokens, "Tokens of prompts that were found in the KV cache.");
  add("generated_tokens_total", totals.generated_tokens, "Generated tokens.");
  add("drafted_tokens_total", totals.drafted_tokens, "Tokens that speculation guessed.");
  add("accepted_tokens_total", totals.accepted_tokens, "Guessed tokens that were right.");
  add("steps_total", totals.steps, "Passes through the model.");
  add("step_seconds_total", totals.cost.seconds, "Wall time in steps.");
  add("sent_bytes_total", totals.cost.traffic.sent_bytes, "Bytes that the root sent in steps.");
  add("received_bytes_total", totals.cost.traffic.received_bytes, "Bytes that the root received in steps.");
  add("reloads_total", totals.reloads, "Attempts to load the model again.");
  add("kv_pages", status.kv_pages, "Pages of the KV cache.");
  add("kv_pages_in_use", status.kv_pages_in_use, "Pages that running requests hold.");
  if (vision != nullptr) {
    const VisionFigures figures = vision->figures();
    add("image_patches_total", figures.patches, "Patches that the vision tower encoded.");
    add("image_seconds_total", figures.seconds, "Time in the vision tower, without its warm-up.");
  }
  add_for_nodes("node_share", &NodeStatus::share, "The node's part of the model.");
  add_for_nodes("node_memory_bytes", &NodeStatus::memory_bytes, "Memory that the node's shard needs.");
  add_for_nodes("node_compute_seconds_total", &NodeStatus::compute_seconds,
                "Computing time since the model was loaded.");
  add_for_nodes("node_wait_seconds_total", &NodeStatus::wait_seconds, "The rest of the steps' time.");
  return text;
}

}  // namespace dllama
