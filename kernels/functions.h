// What the kernels of every device have in common.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dllama {

/// The KV cache is handed out in pages of this many positions.
inline constexpr size_t kPagePositions = 64;

enum class RopeLayout : uint8_t { AdjacentPairs, Halves };

/// `Gelu` is the tanh form.
enum class Activation : uint8_t { Silu, Gelu, QuickGelu };

/// Every activation is x * sigmoid(x * (linear + cubic * x * x)).
struct Curve {
  float linear;
  float cubic;
};

constexpr Curve curve_of(Activation activation) {
  if (activation == Activation::Gelu) return {1.59576912F, 0.0713548163F};
  return {activation == Activation::QuickGelu ? 1.702F : 1.0F, 0};
}

}  // namespace dllama
