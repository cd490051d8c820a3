#include "root/generate/biases.h"

#include <algorithm>

namespace dllama {

Biases::Biases(const SamplerSettings& settings)
    : presence_penalty_(settings.presence_penalty), frequency_penalty_(settings.frequency_penalty) {
  for (const auto& [token, value] : settings.biases) list_.push_back({token, value});
}

void Biases::count(Token generated) {
  if (presence_penalty_ == 0 && frequency_penalty_ == 0) return;
  auto bias = std::ranges::lower_bound(list_, generated, {}, &LogitBias::token);
  if (bias == list_.end() || bias->token != generated) bias = list_.insert(bias, {generated, 0});
  bias->value -= frequency_penalty_;
  const auto place = std::ranges::lower_bound(seen_, generated);
  if (place != seen_.end() && *place == generated) return;
  seen_.insert(place, generated);
  bias->value -= presence_penalty_;
}

}  // namespace dllama
