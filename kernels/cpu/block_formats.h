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
/// One four-byte word for each of a panel's rows.
constexpr size_t kWordBytes = kPanelRows * 4;

template <class StoredBlock>
struct HalfScaledFormat {
  static constexpr size_t kBytes = kPanelRows * sizeof(StoredBlock);

  static Floats scales(const std::byte* block, size_t row) { return load(reinterpret_cast<const Half*>(block) + row); }

  static Bytes word(const std::byte* block, size_t index, size_t row) {
    return load_as<Bytes>(block + row * 4 + kPanelRows * sizeof(Half) + index * kWordBytes);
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

/// Another format's block with a byte for each code and a float for each scale. A large batch unpacks a panel into
/// this once, in the cache, rather than once for every tile.
template <class Source>
struct Unpacked {
  static constexpr size_t kBytes = (1 + kQuads) * kWordBytes;
  static constexpr int kOffset = Source::kOffset;
  static constexpr bool kNarrow = Source::kNarrow;

  static Floats scales(const std::byte* block, size_t row) { return load(reinterpret_cast<const float*>(block) + row); }

  template <size_t Quad>
  static Bytes codes(const std::byte* block, size_t row) {
    return load_as<Bytes>(block + row * 4 + (1 + Quad) * kWordBytes);
  }

  template <class Vector>
  static void write_word(Vector vector, std::byte* block, size_t index, size_t row) {
    std::memcpy(block + index * kWordBytes + row * 4, &vector, sizeof vector);
  }

  static void unpack(const std::byte* __restrict source, size_t row, std::byte* __restrict block) {
    write_word(raw(Source::scales(source, row)), block, 0, row);
    unroll<kQuads>([&](auto quad)
                       DLLAMA_INLINE { write_word(Source::template codes<quad>(source, row), block, 1 + quad, row); });
  }
};

}  // namespace
}  // namespace dllama
