#include "root/api/answer_writer.h"

#include <ctime>

#include "root/api/access.h"
#include "root/api/api_json.h"
#include "root/api/logprobs.h"

namespace dllama {
namespace {

constexpr std::string_view kDone = "data: [DONE]\n\n";

std::string event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

double per_second(size_t count, double seconds) { return seconds > 0 ? static_cast<double>(count) / seconds : 0; }

/// The part of an answer that has not been sent.
struct Unsent {
  struct Call {
    size_t index;
    /// Empty if the call's start has been sent.
    std::string name;
    std::string arguments;
  };

  std::string content;
  std::string reasoning;
  std::vector<Call> calls;
  /// Only if their log-probabilities are wanted.
  std::vector<Generated> tokens;

  void add(const AnswerDelta& delta) {
    if (delta.kind == AnswerDelta::Kind::Content) {
      content += delta.text;
    } else if (delta.kind == AnswerDelta::Kind::Reasoning) {
      reasoning += delta.text;
    } else {
      if (calls.empty() || calls.back().index != delta.call) calls.push_back({delta.call, "", ""});
      (delta.kind == AnswerDelta::Kind::CallStart ? calls.back().name : calls.back().arguments) += delta.text;
    }
  }
};

}  // namespace

class AnswerWriter::State {
 public:
  State(const ApiRequest& request, std::string model, size_t prompt_tokens, const Tokenizer& tokenizer)
      : tokenizer_(tokenizer),
        is_chat_(std::holds_alternative<Chat>(request.input)),
        streams_(request.streams),
        streams_usage_(request.streams_usage),
        has_logprobs_(request.logprobs.has_value()),
        stops_(request.stops),
        model_(std::move(model)),
        prompt_tokens_(prompt_tokens) {}

  [[nodiscard]] std::string opening() const {
    if (!is_chat_) return std::string(kKeepAlive);
    return event(envelope(choice({{"role", "assistant"}, {"content", ""}}, "null", nullptr)));
  }

  std::string write(const News& news) {
    std::string text;
    for (const News::Piece& piece : news.pieces) {
      add(piece);
      if (streams_ && !piece.deltas.empty()) text += event(envelope(take_choice(nullptr)));
    }
    return news.ending ? text + closing(*news.ending) : text;
  }

 private:
  void add(const News::Piece& piece) {
    if (piece.generated) {
      (generated_tokens_++ == 0 ? prompt_seconds_ : generation_seconds_) += piece.generated->cost.seconds;
      if (has_logprobs_ && !tokenizer_.is_end(piece.generated->token)) held_tokens_.push_back(*piece.generated);
    }
    for (const AnswerDelta& delta : piece.deltas) {
      unsent_.add(delta);
      has_calls_ |= delta.kind == AnswerDelta::Kind::CallStart;
    }
    is_stopped_ = piece.is_stopped;
    if (is_stopped_) drop_stop_tokens();
    if (piece.deltas.empty() && piece.generated) return;
    for (Generated& token : std::exchange(held_tokens_, {})) unsent_.tokens.push_back(std::move(token));
  }

  /// Keeps the held tokens that start before the stop string.
  void drop_stop_tokens() {
    std::string text;
    for (const Generated& held : held_tokens_) text += tokenizer_.text_of(held.token);
    size_t stop_at = std::string::npos;
    for (const std::string& stop : stops_) stop_at = std::min(stop_at, text.find(stop));
    if (stop_at == std::string::npos) stop_at = 0;  // it began in a token that has been sent
    size_t kept = 0;
    for (size_t at = 0; at < stop_at; ++kept) at += tokenizer_.text_of(held_tokens_[kept].token).size();
    held_tokens_.resize(kept);
  }

  std::string closing(const Ending& ending) {
    if (ending.reason == Ending::Reason::Failed) {
      const ApiError error(500, "generation_failed", ending.error);
      if (!streams_) throw ApiError(error);
      return event(error_text(error)).append(kDone);
    }
    const bool is_cut = ending.reason != Ending::Reason::EndToken && !is_stopped_;
    const std::string last = take_choice(is_cut ? "length" : has_calls_ ? "tool_calls" : "stop");
    if (!streams_) return envelope(last, &ending);
    return (streams_usage_ ? event(envelope(last)) + event(envelope("", &ending)) : event(envelope(last, &ending)))
        .append(kDone);
  }

  /// `choice` is JSON text, or empty for none. The last envelope has the ending.
  [[nodiscard]] std::string envelope(const std::string& choice, const Ending* ending = nullptr) const {
    const char* chat_object = streams_ ? "chat.completion.chunk" : "chat.completion";
    const ApiJson object{{"id", fmt::format("{}-{:016x}", is_chat_ ? "chatcmpl" : "cmpl", id_)},
                         {"object", is_chat_ ? chat_object : "text_completion"},
                         {"created", created_},
                         {"model", model_}};
    std::string text = with_member(to_text(object), "choices", "[" + choice + "]");
    if (!streams_ || streams_usage_)
      text = with_member(std::move(text), "usage", to_text(ending != nullptr ? usage(*ending) : ApiJson()));
    if (ending != nullptr) text = with_member(std::move(text), "timings", to_text(timings(*ending)));
    return text;
  }

  [[nodiscard]] std::string choice(ApiJson answer, std::string_view logprobs, ApiJson finish_reason) const {
    const char* chat_key = streams_ ? "delta" : "message";
    const ApiJson object{
        {"index", 0}, {is_chat_ ? chat_key : "text", std::move(answer)}, {"finish_reason", std::move(finish_reason)}};
    return with_member(to_text(object), "logprobs", logprobs);
  }

  std::string take_choice(ApiJson finish_reason) {
    const Unsent part = std::exchange(unsent_, {});
    std::string logprobs = "null";
    if (has_logprobs_ && (!streams_ || !part.tokens.empty())) {
      logprobs =
          is_chat_ ? chat_logprobs(part.tokens, tokenizer_) : text_logprobs(part.tokens, tokenizer_, text_offset_);
    }
    return choice(is_chat_ ? message(part) : ApiJson(part.content), logprobs, std::move(finish_reason));
  }

  [[nodiscard]] ApiJson message(const Unsent& part) const {
    ApiJson message = ApiJson::object();
    if (!streams_) message = {{"role", "assistant"}, {"content", has_calls_ ? ApiJson() : ApiJson("")}};
    if (!part.content.empty()) message["content"] = part.content;
    if (!part.reasoning.empty()) message["reasoning_content"] = part.reasoning;
    for (const Unsent::Call& call : part.calls) {
      ApiJson entry;
      if (streams_) entry["index"] = call.index;
      if (!call.name.empty()) {
        entry.update({{"id", fmt::format("call_{:016x}{}", id_, call.index)}, {"type", "function"}});
        entry["function"]["name"] = call.name;
      }
      entry["function"]["arguments"] = call.arguments;
      message["tool_calls"].push_back(std::move(entry));
    }
    return message;
  }

  [[nodiscard]] ApiJson usage(const Ending& ending) const {
    return {{"prompt_tokens", prompt_tokens_},
            {"completion_tokens", generated_tokens_},
            {"total_tokens", prompt_tokens_ + generated_tokens_},
            {"prompt_tokens_details", {{"cached_tokens", ending.cached_tokens}}}};
  }

  /// The first token comes of the prompt's last step, so the rate of generation covers the others.
  [[nodiscard]] ApiJson timings(const Ending& ending) const {
    const size_t computed = prompt_tokens_ - ending.cached_tokens;
    return {{"cache_n", ending.cached_tokens},
            {"prompt_n", computed},
            {"prompt_ms", 1e3 * prompt_seconds_},
            {"prompt_per_second", per_second(computed, prompt_seconds_)},
            {"predicted_n", generated_tokens_},
            {"predicted_ms", 1e3 * generation_seconds_},
            {"predicted_per_second", per_second(generated_tokens_ - 1, generation_seconds_)},
            {"draft_n", ending.drafted_tokens},
            {"draft_n_accepted", ending.accepted_tokens}};
  }

  const Tokenizer& tokenizer_;
  const bool is_chat_;
  const bool streams_;
  const bool streams_usage_;
  const bool has_logprobs_;
  const std::vector<std::string> stops_;
  const std::string model_;
  const size_t prompt_tokens_;
  const uint64_t id_ = random_bits();
  const std::time_t created_ = std::time(nullptr);

  Unsent unsent_;
  /// Those that have given no text yet.
  std::vector<Generated> held_tokens_;
  size_t text_offset_ = 0;
  size_t generated_tokens_ = 0;
  double prompt_seconds_ = 0;
  double generation_seconds_ = 0;
  bool has_calls_ = false;
  bool is_stopped_ = false;
};

AnswerWriter::AnswerWriter(const ApiRequest& request, std::string model, size_t prompt_tokens,
                           const Tokenizer& tokenizer)
    : state_(std::make_unique<State>(request, std::move(model), prompt_tokens, tokenizer)) {}

AnswerWriter::~AnswerWriter() = default;

std::string AnswerWriter::opening() const { return state_->opening(); }

std::string AnswerWriter::write(const News& news) { return state_->write(news); }

}  // namespace dllama
