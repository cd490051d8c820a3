#include "root/generate/speculator.h"

#include <algorithm>
#include <cmath>

#include "common/system/clock.h"

namespace dllama {
namespace {

constexpr size_t kLongestDraft = 23;

void move_towards(double& estimate, double value, double weight) { estimate += weight * (value - estimate); }

}  // namespace

void Speculator::start_step(size_t sequences) {
  const auto count = static_cast<double>(sequences);
  step_ = {count, 1 + row_time_ * (count - 1)};
}

Speculator::Outlook Speculator::best_outlook(FunctionRef<double(size_t)> chance, double time_per_token,
                                             size_t most) const {
  Outlook best{step_.tokens, step_.time};
  for (double survival = 1; best.drafted < std::min(most, kLongestDraft); ++best.drafted) {
    survival *= chance(best.drafted);
    if (survival * best.time <= best.tokens * time_per_token) break;
    best.tokens += survival;
    best.time += time_per_token;
  }
  return best;
}

Speculator::Draft Speculator::draft(DraftSources& sources, std::span<const Token> tokens,
                                    const SamplerSettings& settings, size_t most) {
  if (times_steps_ && single_row_seconds_ == 0 && step_.time == 1)
    return {};  // this step is the measure for all others
  const Outlook looked_up = best_outlook([&](size_t index) { return sources.lookup.chance(index); }, row_time_, most);
  const Outlook modelled = best_outlook([&](size_t) { return sources.model_rate.chance(); },
                                        row_time_ + model_token_time_, model_ ? most : 0);
  if (modelled.tokens / modelled.time <= looked_up.tokens / looked_up.time) {
    // The model learns only from what it drafts, so it must be given another try now and then.
    if (modelled.drafted == 0 && tokens.size() % 16 == 0) {
      sources.model_rate.record(true);
      model_token_time_ *= 0.95;
    }
    step_ = looked_up;
    return {sources.lookup.guess(looked_up.drafted)};
  }
  const Clock::time_point start = Clock::now();
  Draft draft{model_(tokens, settings, modelled.drafted), true};
  if (single_row_seconds_ > 0) {
    const double time = seconds_since(start) / single_row_seconds_ / static_cast<double>(modelled.drafted);
    move_towards(model_token_time_, std::min(time, 3 * model_token_time_),
                 0.2);  // the first draft computes the prompt too
  }
  step_ = modelled;
  return draft;
}

void Speculator::record_step(size_t rows, double seconds) {
  if (!times_steps_) return;
  if (rows == 1) {
    move_towards(single_row_seconds_, seconds, single_row_seconds_ == 0 ? 1 : 0.2);
    return move_towards(row_time_, kUsualRowTime, 0.01);  // so that one slow spell does not end drafting for good
  }
  if (single_row_seconds_ == 0) return;
  // Longer steps say more about the time of a row.
  const auto more_rows = static_cast<double>(rows - 1);
  move_towards(row_time_, std::clamp((seconds / single_row_seconds_ - 1) / more_rows, 0.03, 1.0),
               std::min(0.05 * more_rows, 0.3));
}

}  // namespace dllama
