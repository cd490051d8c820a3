// How the CPU reads one block of a quantised panel.
//
// `codes<Quad>` gives, for the kLanes rows from `row` on, the four codes of columns 4 * Quad to 4 * Quad + 3 in each
// lane. A weight is its group's scale * (code - offset) + shift. Of two shifts, the second applies to the whole block,
// and the first adds to it in the first half.
#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/packing.h"

namespace dllama {
namespace {

constexpr size_t kQuads = kBlock / 4;

enum class CodeRange : uint8_t {
  /// So small that a group's products can be summed in 16 bits.
  Narrow,
  /// From 0 to 127.
  Positive,
  /// Signed bytes if the offset is 0, and otherwise unsigned ones.
  Full,
};

/// All that the arithmetic needs to know of a type.
struct Form {
  CodeRange range;
  int offset;
  size_t groups;
  bool has_shift;
};

constexpr Form form_of(Coding coding, bool unsigned_bytes) {
  if (coding.half_range() == 0) return {CodeRange::Full, unsigned_bytes ? 128 : 0, 1, false};
  if (coding.groups == 2 && coding.has_minimum)
    return {CodeRange::Narrow, 0, 2, true};  // an offset would cost work in each group
  return {coding.bits <= 4 ? CodeRange::Narrow : CodeRange::Positive, coding.half_range(), coding.groups,
          coding.has_minimum};
}

struct Scales {
  Floats scale;
  Floats shift;
};

/// A place in a panel.
struct BlockCursor {
  const std::byte* block;
  /// The superblocks' scales, and the block's number counted from the start of the first of them.
  const std::byte* heads = nullptr;
  size_t index = 0;
};

template <WeightType Type, bool UnsignedBytes>
struct Packed {
  static constexpr Coding kCoding = info(Type).coding;
  static constexpr PanelLayout kLayout{kCoding};
  static constexpr Form kForm = form_of(kCoding, UnsignedBytes);
  static constexpr size_t kBytes = kLayout.block_bytes;

  template <size_t Group>
  DLLAMA_INLINE static Scales scales(const BlockCursor& at, size_t row) {
    const std::byte* head =
        kLayout.head_bytes > 0 ? at.heads + at.index / kBlocksInSuperblock * kLayout.head_bytes : at.block;
    const Half* halves = reinterpret_cast<const Half*>(head) + row;
    Floats scale = load(halves);
    Floats minimum = kCoding.has_minimum ? load(halves + kPanelRows) : scale;
    if constexpr (kCoding.factor_bytes > 0) {
      const int8_t* factors = reinterpret_cast<const int8_t*>(at.block) + Group * kPanelRows + row;
      const Ints first = load_widened(factors);
      const bool shared = kCoding.has_minimum && kCoding.factor_bytes == 1;
      scale *= to_floats(shared ? first & 15 : first);
      if constexpr (kCoding.has_minimum) {
        const Ints second = kCoding.groups == 2 && Group == 1 ? Ints{} : load_widened(factors + kPanelRows);
        minimum *= to_floats(shared ? (first >> 4 & 15) - (second >> 4 & 15) : second);
      }
    }
    return {scale, kForm.offset == 0 ? -minimum : multiply_add(scale, Floats(kForm.offset), -minimum)};
  }

  template <size_t Quad>
  DLLAMA_INLINE static Bytes codes(const std::byte* block, size_t row) {
    Bytes codes = field<kLayout.low_bits, 0, Quad>(block + kLayout.low_plane, row);
    if constexpr (kLayout.high_bits > 0)
      codes |= field<kLayout.high_bits, kLayout.low_bits, Quad>(block + kLayout.high_plane, row);
    if constexpr (kCoding.uses_table)
      return look_up(load_as<Table>(kLevelTable) ^ static_cast<uint8_t>(kForm.offset), codes);
    return kCoding.bits == 8 ? codes ^ static_cast<uint8_t>(kForm.offset) : codes;
  }

 private:
  /// A quad's bits of one plane, moved to bit `To` of each byte.
  template <unsigned Width, unsigned To, size_t Quad>
  DLLAMA_INLINE static Bytes field(const std::byte* plane, size_t row) {
    constexpr unsigned kFrom = Quad / Width * Width;
    constexpr auto kMask = static_cast<uint8_t>(((1U << Width) - 1) << To);
    const auto word = load_as<Bytes>(plane + row * 4 + Quad % Width * kWordBytes);
    if constexpr (kFrom + Width == 8 && To == 0) return word >> kFrom;
    // Whole lanes are shifted, since x86 cannot shift bytes.
    const auto lanes = reinterpret_cast<Words>(word);
    if constexpr (kFrom >= To) {
      return reinterpret_cast<Bytes>(lanes >> (kFrom - To)) & kMask;
    } else {
      return reinterpret_cast<Bytes>(lanes << (To - kFrom)) & kMask;
    }
  }
};

/// A block with a byte for each code and a float for each scale and shift. A batch unpacks a panel into this once, in
/// the cache, rather than once for every tile.
template <Form Of>
struct Unpacked {
  static constexpr Form kForm = Of;
  static constexpr size_t kWordsInGroup = Of.has_shift ? 2 : 1;
  static constexpr size_t kWords = kQuads + Of.groups * kWordsInGroup;
  static constexpr size_t kBytes = kWords * kWordBytes;

  template <size_t Group>
  DLLAMA_INLINE static Scales scales(const BlockCursor& at, size_t row) {
    const auto* first = reinterpret_cast<const float*>(at.block + (kQuads + Group * kWordsInGroup) * kWordBytes) + row;
    return {load(first), load(first + (kWordsInGroup - 1) * kPanelRows)};
  }

  template <size_t Quad>
  DLLAMA_INLINE static Bytes codes(const std::byte* block, size_t row) {
    return load_as<Bytes>(block + row * 4 + Quad * kWordBytes);
  }

  template <class Vector>
  DLLAMA_INLINE static void write_word(Vector vector, std::byte* block, size_t index, size_t row) {
    std::memcpy(block + index * kWordBytes + row * 4, &vector, sizeof vector);
  }

  template <class Source>
  DLLAMA_INLINE static void unpack_scales(const BlockCursor& source, size_t row, std::byte* __restrict block) {
    unroll<Of.groups>([&](auto group) DLLAMA_INLINE {
      const Scales scales = Source::template scales<group>(source, row);
      write_word(raw(scales.scale), block, kQuads + group * kWordsInGroup, row);
      if constexpr (Of.has_shift) write_word(raw(scales.shift), block, kQuads + group * kWordsInGroup + 1, row);
    });
  }

  template <class Source>
  DLLAMA_INLINE static void unpack_codes(const std::byte* __restrict source, size_t row, std::byte* __restrict block) {
    unroll<kQuads>([&](auto quad)
                       DLLAMA_INLINE { write_word(Source::template codes<quad>(source, row), block, quad, row); });
  }
};

}  // namespace
}  // namespace dllama
