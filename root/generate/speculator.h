#pragma once

#include <functional>
#include <span>
#include <vector>

#include "common/system/function_ref.h"
#include "root/generate/lookup.h"
#include "root/generate/sampler.h"

namespace dllama {

/// Continues the tokens by up to `count` more, drawing them as the settings say.
using DraftModel =
    std::function<std::vector<Token>(std::span<const Token> tokens, const SamplerSettings&, size_t count)>;

/// What one sequence's drafts are made from.
struct DraftSources {
  Lookup lookup;
  HitRate model_rate{0.7};
};

/// Decides what to draft. A drafted token stands only if it is the very token that is then sampled, so these choices
/// change the speed and never the text. A token is drafted while its chance outweighs the time that its row adds.
class Speculator {
 public:
  struct Draft {
    std::vector<Token> tokens;
    bool is_from_model = false;
  };

  /// The model may be empty. Unless it times steps, it assumes what rows cost, and so its choices are repeatable.
  explicit Speculator(DraftModel model, bool times_steps = true)
      : model_(std::move(model)), times_steps_(times_steps) {}

  /// For a step that has a row for each of that many sequences.
  void start_step(size_t sequences);
  Draft draft(DraftSources& sources, std::span<const Token> tokens, const SamplerSettings& settings, size_t most);
  /// For steps that hold no prompt.
  void record_step(size_t rows, double seconds);

 private:
  /// A step's expected tokens, and its time in steps of one row.
  struct Outlook {
    double tokens = 0;
    double time = 0;
    size_t drafted = 0;
  };

  [[nodiscard]] Outlook best_outlook(FunctionRef<double(size_t index)> chance, double time_per_token,
                                     size_t most) const;

  static constexpr double kUsualRowTime = 0.08;

  DraftModel model_;
  bool times_steps_;
  Outlook step_;
  double single_row_seconds_ = 0;
  double row_time_ = kUsualRowTime;
  double model_token_time_ = 0.1;
};

}  // namespace dllama
