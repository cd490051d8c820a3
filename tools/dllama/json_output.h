// What --json prints. The library's header is heavy: include this from source files only.
#pragma once

#include <nlohmann/json.hpp>

#include "root/generate/generate.h"

namespace dllama {

using JsonOutput = nlohmann::ordered_json;

inline void print_json(const JsonOutput& object) {
  fmt::print("{}\n", object.dump(-1, ' ', false, JsonOutput::error_handler_t::replace));
}

inline JsonOutput to_json(const Cost& cost) {
  return {{"generation_ms", 1e3 * cost.seconds},
          {"inference_ms", 1e3 * cost.inference_seconds()},
          {"transfer_ms", 1e3 * cost.traffic.seconds},
          {"sent_bytes", cost.traffic.sent_bytes},
          {"received_bytes", cost.traffic.received_bytes}};
}

}  // namespace dllama
