// How each quantised type unpacks from one block of a panel.
//
// `codes<Quad>` gives, for the kLanes rows from `row` on, the four codes of columns 4 * Quad to 4 * Quad + 3 in each
// lane. A weight is scale * (code - kOffset). Codes are unsigned, except that kOffset 0 means signed bytes.
#pragma once

#include "kernels/cpu/packing.h"
#include "kernels/cpu/simd.h"

namespace dllama {
namespace {

constexpr size_t kQuads = kBlock / 4;

template <class StoredBlock>
struct HalfScaledFormat {
  static constexpr size_t kBytes = kPanelRows * sizeof(StoredBlock);

  static Floats scales(const std::byte* block, size_t row) { return load(reinterpret_cast<const Half*>(block) + row); }

  static Bytes word(const std::byte* block, size_t index, size_t row) {
    return load_as<Bytes>(block + kPanelRows * sizeof(Half) + (index * kPanelRows + row) * 4);
  }
};

struct Q40Format : HalfScaledFormat<BlockQ40> {
  static constexpr int kOffset = 8;
  /// Whether a whole block's products can be summed in 16 bits.
  static constexpr bool kNarrow = true;

  template <size_t Quad>
  static Bytes codes(const std::byte* block, size_t row) {
    const Bytes nibbles = word(block, Quad % 4, row);
    return Quad < 4 ? nibbles & 15 : nibbles >> 4;
  }
};

template <bool Unsigned>
struct Q80Format : HalfScaledFormat<BlockQ80> {
  static constexpr int kOffset = Unsigned ? 128 : 0;
  static constexpr bool kNarrow = false;

  template <size_t Quad>
  static Bytes codes(const std::byte* block, size_t row) {
    return word(block, Quad, row) ^ static_cast<uint8_t>(kOffset);
  }
};

}  // namespace
}  // namespace dllama
