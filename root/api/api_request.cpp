#include "root/api/api_request.h"

#include <charconv>

#include "root/api/api_json.h"
#include "root/api/api_limits.h"
#include "root/api/chat_request.h"

namespace dllama {
namespace {

constexpr size_t kDefaultTextTokens = 16;
/// Beyond this, a number with a point or an exponent may not be the whole number that was written.
constexpr int64_t kMostExact = int64_t{1} << 53U;

/// Fields of OpenAI's, llama.cpp's and vLLM's that would change the answer, each with the value that does not.
constexpr std::string_view kUnsupported = R"({
  "n": 1, "best_of": 1, "echo": false, "suffix": "", "modalities": ["text"], "audio": null, "functions": [],
  "function_call": "none", "web_search_options": null, "reasoning_effort": "medium", "verbosity": "medium",
  "repetition_penalty": 1, "repeat_penalty": 1, "typical_p": 1, "tfs_z": 1, "top_a": 0, "mirostat": 0,
  "dry_multiplier": 0, "xtc_probability": 0, "dynatemp_range": 0, "use_beam_search": false, "min_tokens": 0,
  "stop_token_ids": [], "include_stop_str_in_output": false, "prompt_logprobs": null, "n_probs": 0, "grammar": "",
  "json_schema": null, "guided_json": null, "guided_regex": null, "guided_choice": null, "guided_grammar": null,
  "structured_outputs": null, "chat_template": null, "add_generation_prompt": true, "continue_final_message": false
})";
constexpr std::string_view kUnsupportedForText = R"({"tools": [], "tool_choice": "none", "top_logprobs": 0})";

void refuse_unsupported(const Field& body, const ApiJson& harmless_values) {
  for (const auto& [key, harmless] : harmless_values.items()) {
    const Field field = body[key];
    if (!field || field.json() == harmless) continue;
    field.refuse(harmless.is_null() ? "is not supported" : "is supported only as " + to_text(harmless),
                 "unsupported_parameter");
  }
}

void read_biases(const Field& biases, SamplerSettings& sampler) {
  for (const auto& entry : biases.object().items()) {
    const std::string& key = entry.key();
    Token token = 0;
    const auto [end, failure] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (failure != std::errc() || end != key.data() + key.size()) biases.refuse("must have token ids as its keys");
    if (const Field bias = biases[key]) sampler.biases[token] = bias.number(-100, 100);
  }
}

/// -1 asks for the default.
std::optional<uint64_t> read_seed(const Field& field) {
  if (field.json().is_number_unsigned()) return field.json().get<uint64_t>();
  const int64_t seed =
      field.json().is_number_integer() ? field.json().get<int64_t>() : field.integer(-kMostExact, kMostExact);
  return seed == -1 ? std::nullopt : std::optional<uint64_t>(seed);
}

void read_sampler(const Field& body, SamplerSettings& sampler) {
  if (const Field field = body["temperature"]) sampler.temperature = field.number(0, 100);
  if (const Field field = body["top_k"]) sampler.top_k = std::max<int64_t>(0, field.integer(-1, INT32_MAX));
  if (const Field field = body["top_p"]) {
    sampler.top_p = field.number(0, 1);
    if (sampler.top_p == 0) sampler.top_k = 1;  // the sampler would read 0 as no limit
  }
  if (const Field field = body["min_p"]) sampler.min_p = field.number(0, 1);
  if (const Field field = body["presence_penalty"]) sampler.presence_penalty = field.number(-2, 2);
  if (const Field field = body["frequency_penalty"]) sampler.frequency_penalty = field.number(-2, 2);
  if (const Field field = body["seed"]) sampler.seed = read_seed(field).value_or(sampler.seed);
  read_biases(body["logit_bias"], sampler);
}

size_t read_most_tokens(const Field& body, Route route) {
  for (const char* key : {"max_completion_tokens", "max_tokens", "n_predict"}) {
    const Field field = body[key];
    if (field) return field.json() == -1 ? SIZE_MAX : field.integer(1, kMostExact);
  }
  return route == Route::Text ? kDefaultTextTokens : SIZE_MAX;
}

std::vector<std::string> read_stops(const Field& field) {
  std::vector<std::string> stops;
  for (const Field& stop : field.json().is_string() ? std::vector{field} : field.list(kMostStops)) {
    if (!stop) continue;
    if (stop.text().size() > kLongestStop) stop.refuse(fmt::format("is over the limit of {} bytes", kLongestStop));
    if (!stop.text().empty()) stops.push_back(stop.text());
  }
  return stops;
}

std::optional<size_t> read_logprobs(const Field& body, Route route) {
  const Field wanted = body["logprobs"];
  if (route == Route::Text) {
    if (!wanted || wanted.json() == false) return std::nullopt;
    return wanted.integer(0, kMostTopLogprobs);
  }
  const Field top = body["top_logprobs"];
  const size_t count = top ? top.integer(0, kMostTopLogprobs) : 0;
  if (wanted.flag()) return count;
  if (count > 0) top.refuse("needs logprobs to be true");
  return std::nullopt;
}

std::optional<std::string> read_schema(const Field& format) {
  if (!format) return std::nullopt;
  const std::string type = format["type"].text();
  if (type == "text") return std::nullopt;
  if (type != "json_object" && type != "json_schema")
    format["type"].refuse("must be text, json_object or json_schema", "unsupported_value");
  // llama.cpp's clients put the schema beside the type.
  const Field schema = format["schema"] ? format["schema"] : format["json_schema"]["schema"];
  if (schema) return to_text(schema.object());
  if (type == "json_schema") schema.refuse("is missing", "missing_required_parameter");
  return kAnyJsonObject;
}

void read_prompt(Field prompt, ApiRequest& request) {
  if (const ApiJson& list = prompt.json(); list.is_array() && !list.empty() && !list[0].is_number()) {
    if (list.size() > 1) prompt.refuse("must be one prompt; send a request for each", "unsupported_value");
    prompt = prompt.list()[0];
  }
  if (!prompt.json().is_array()) {
    request.input = prompt.text();
    return;
  }
  auto& tokens = request.input.emplace<std::vector<Token>>();
  for (const Field& token : prompt.list()) tokens.push_back(token.integer(0, INT32_MAX));
}

}  // namespace

ApiRequest parse_request(std::string_view body, Route route, const SamplerSettings& defaults) {
  static const ApiJson unsupported = parse_body(kUnsupported);
  static const ApiJson unsupported_for_text = parse_body(kUnsupportedForText);
  const ApiJson json = parse_body(body);
  const Field fields(json);
  refuse_unsupported(fields, unsupported);

  ApiRequest request;
  request.sampler = defaults;
  read_sampler(fields, request.sampler);
  request.most_tokens = read_most_tokens(fields, route);
  request.ignores_end_tokens = fields["ignore_eos"].flag();
  request.stops = read_stops(fields["stop"]);
  request.logprobs = read_logprobs(fields, route);
  request.streams = fields["stream"].flag();
  request.streams_usage = fields["stream_options"]["include_usage"].flag();
  request.format.schema = read_schema(fields["response_format"]);
  if (route == Route::Chat) {
    request.input = read_chat(fields, request.format);
  } else {
    refuse_unsupported(fields, unsupported_for_text);
    read_prompt(fields["prompt"], request);
  }
  if (request.ignores_end_tokens && (request.format.schema || request.format.may_call())) {
    fields["ignore_eos"].refuse("cannot go with response_format or tools");
  }
  return request;
}

}  // namespace dllama
