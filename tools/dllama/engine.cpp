#include "tools/dllama/engine.h"

#include <algorithm>

#include "common/system/report.h"
#include "root/files/open.h"
#include "root/files/template_source.h"
#include "root/generate/draft_model.h"

namespace dllama {
namespace {

/// Sizes of one family may differ in their control tokens.
void check_same_tokens(const std::string& source, const Vocabulary& own) {
  const std::vector<TokenEntry> theirs = open_vocabulary(source).tokens;
  for (size_t id = 0; id < own.tokens.size(); ++id) {
    if (own.tokens[id].kind == TokenKind::Normal && (id >= theirs.size() || theirs[id].text != own.tokens[id].text)) {
      throw Error("{} cannot draft for this model: their tokens differ, first at id {}", source, id);
    }
  }
}

}  // namespace

Engine::Engine(const Options& options)
    : options_(options),
      local_(options.node),
      model_(load_model(options)),
      tokenizer_(load_tokenizer(options, &model_.spec)) {
  if (options.draft_model.empty()) return;
  if (!options.speculates) throw UsageError("--draft-model has no use with --speculate off");
  draft_model_ = open_model(options.draft_model);
  if (draft_model_->has_tokenizer) check_same_tokens(options.draft_model, tokenizer_->vocabulary());
}

Vision* Engine::load_vision() {
  vision_ = open_vision(options_.model, options_.mmproj, local_, spec().width);
  if (vision_) {
    const VisionFigures figures = vision_->figures();
    notice("Vision tower on {}, warmed up in {:.0f} ms", figures.device, 1e3 * figures.warm_up_seconds);
  }
  return vision_.get();
}

Vision& Engine::vision() const {
  if (!vision_) throw Error("{} has no vision tower; give a GGUF model's with --mmproj", options_.model);
  return *vision_;
}

ChatTemplate Engine::load_chat_template() const {
  const Vocabulary& vocabulary = tokenizer_->vocabulary();
  const bool uses_fallback = vision_ && options_.chat_template.empty() && vocabulary.chat_template.empty();
  return {uses_fallback ? std::string(vision_->fallback_chat_template())
                        : load_template_source(options_.chat_template, vocabulary),
          *tokenizer_};
}

Scheduler& Engine::start(ContextWish wish) {
  const size_t limit = context_limit(options_, spec());
  wish = options_.max_seq_len > 0 ? ContextWish{limit, limit}
                                  : ContextWish{std::min(wish.least, limit), std::min(wish.wanted, limit)};
  // It comes first, so that the plan counts the memory that it takes.
  DraftModel drafter;
  if (draft_model_) drafter = load_draft_model(*draft_model_, local_, wish.wanted, tokenizer_->size());
  supervisor_.reset(new Supervisor(
      start_cluster(with_named_workers(options_, local_, spec(), wish.least), local_, model_, wish, true)));
  const size_t context = std::min(wish.wanted, supervisor_->cluster().plan().kv_pages * kPagePositions);
  return scheduler_.emplace(
      *supervisor_,
      Scheduler::Settings{
          {context, tokenizer_->size(), tokenizer_->vocabulary().end_tokens}, options_.speculates, drafter});
}

}  // namespace dllama
