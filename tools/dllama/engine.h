#pragma once

#include <memory>
#include <optional>

#include "root/generate/scheduler.h"
#include "root/text/chat_template.h"
#include "root/vision/vision.h"
#include "tools/dllama/setup.h"

namespace dllama {

/// All that inference, chat and serve generate with. Making one only opens the files, so that what is wrong with them,
/// or with a prompt, shows before any weights move. The options must outlive it.
class Engine {
 public:
  explicit Engine(const Options& options);

  [[nodiscard]] const ModelSpec& spec() const { return model_.spec; }
  [[nodiscard]] const Tokenizer& tokenizer() const { return *tokenizer_; }

  /// Loads the vision tower. Null if the model has none.
  Vision* load_vision();
  /// Throws Error if `load_vision` found none.
  [[nodiscard]] Vision& vision() const;
  /// After `load_vision`, if images are wanted. Throws Error if there is no template.
  [[nodiscard]] ChatTemplate load_chat_template() const;

  /// Loads the model over the cluster. Without --max-seq-len, the context is as much of the wish as fits well.
  Scheduler& start(ContextWish wish = {2048, 32768});

 private:
  const Options& options_;
  LocalNode local_;
  Model model_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::optional<Model> draft_model_;
  std::unique_ptr<Vision> vision_;
  std::unique_ptr<Supervisor> supervisor_;
  std::optional<Scheduler> scheduler_;
};

}  // namespace dllama
