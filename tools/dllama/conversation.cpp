#include "tools/dllama/conversation.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "common/system/error.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

using Json = nlohmann::ordered_json;

/// Old turns give way so that an answer has this many tokens, or a quarter of a small context.
constexpr size_t kAnswerRoom = 2048;

Json user_message(const std::string& text, size_t images) {
  Json parts(images, Json{{"type", "image"}});
  parts.push_back({{"type", "text"}, {"text", text}});
  return {{"role", "user"}, {"content", images > 0 ? parts : Json(text)}};
}

}  // namespace

Conversation::Conversation(ChatTemplate chat_template, const Tokenizer& tokenizer, Vision* vision,
                           std::optional<std::string> system)
    : template_(std::move(chat_template)), tokenizer_(tokenizer), vision_(vision), system_(std::move(system)) {
  if (system_ && find_invalid_utf8(*system_)) throw UsageError("the system message is not UTF-8");
  std::ignore = render("Hello", 0);
}

void Conversation::attach(PreparedImage image, size_t context) {
  attached_.push_back(std::move(image));
  try {
    std::ignore = ask("?", context);
  } catch (const Error&) {
    attached_.pop_back();
    throw;
  }
}

Conversation::Question Conversation::ask(const std::string& text, size_t context) const {
  const size_t roomy = context - std::min(kAnswerRoom, context / 4);
  if (Question whole = render(text, 0); whole.prompt.tokens.size() <= roomy) return whole;

  const auto size_without = [&](size_t turns) { return render(text, turns).prompt.tokens.size(); };
  if (const size_t alone = size_without(turns_.size()); alone >= context) {
    throw Error("the message is too long: it takes {} tokens, and the context holds {}", alone, context);
  }
  // What is kept must be computed again, so enough goes to last for some turns. The latest turn stays if it can.
  std::vector<size_t> counts(turns_.size());
  std::ranges::iota(counts, 0);
  const auto enough = std::ranges::partition_point(
      counts, [&](size_t count) { return size_without(count) > (count + 1 == turns_.size() ? roomy : context / 2); });
  return render(text, enough - counts.begin());
}

void Conversation::record(const Question& question, std::string answer) {
  turns_.erase(turns_.begin(), turns_.begin() + static_cast<ptrdiff_t>(question.dropped_turns));
  turns_.push_back({question.text, std::exchange(attached_, {}), std::move(answer)});
}

void Conversation::clear() {
  turns_.clear();
  attached_.clear();
}

Conversation::Question Conversation::render(const std::string& text, size_t dropped_turns) const {
  Json messages = Json::array();
  std::vector<PreparedImage> images;
  const auto add_question = [&](const std::string& words, const std::vector<PreparedImage>& shown) {
    messages.push_back(user_message(words, shown.size()));
    images.insert(images.end(), shown.begin(), shown.end());
  };
  if (system_) messages.push_back({{"role", "system"}, {"content", *system_}});
  for (const Turn& turn : std::span(turns_).subspan(dropped_turns)) {
    add_question(turn.text, turn.images);
    messages.push_back({{"role", "assistant"}, {"content", turn.answer}});
  }
  add_question(text, attached_);

  const ChatPrompt chat = template_.render({messages, {}, {}});
  const Reasoning unopened = template_.has_reasoning() ? Reasoning::MayOpen : Reasoning::None;
  return {text,
          images.empty() ? Prompt{chat.tokens}
                         : with_images(chat.tokens, chat.image_places, std::move(images), tokenizer_, *vision_),
          chat.starts_in_reasoning ? Reasoning::AlreadyOpen : unopened, dropped_turns};
}

}  // namespace dllama
