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
  /// From 0 to 31, and from 0 to 63.
  FiveBits,
  SixBits,
  /// Signed bytes if the offset is 0, and otherwise unsigned ones.
  Full,
};

/// Whether one instruction adds up four products of whole bytes, and how it then reads the weights.
enum class ByteDot : uint8_t { None, Signed, Unsigned };

/// All that the arithmetic needs to know of a type.
struct Form {
  CodeRange range;
  int offset;
  size_t groups;
  size_t shifts;
  /// Whether the groups' dot products are joined by whole factors, and then share one scale.
  bool folds = false;
};

constexpr Form form_of_bytes(ByteDot dot, size_t shifts) {
  return {CodeRange::Full, dot == ByteDot::Unsigned ? 128 : 0, 1, shifts};
}

constexpr Form form_of(Coding coding, ByteDot dot) {
  if (coding.half_range() == 0) return form_of_bytes(dot, 0);
  const bool halves = coding.groups == 2;
  const CodeRange wide = coding.bits == 5 ? CodeRange::FiveBits : CodeRange::SixBits;
  return {.range = coding.bits <= 4 ? CodeRange::Narrow : wide,
          .offset = halves && coding.has_minimum ? 0 : coding.half_range(),  // an offset costs work in each group
          .groups = coding.groups,
          .shifts = coding.has_minimum ? coding.groups : 0U,
          .folds = halves && coding.bits <= 3 && dot != ByteDot::None};
}

/// A place in a panel.
struct BlockCursor {
  const std::byte* block;
  /// The superblocks' scales, and the block's number counted from the start of the first of them.
  const std::byte* heads = nullptr;
  size_t index = 0;
};

template <WeightType Type, ByteDot Dot>
struct Packed {
  static constexpr Coding kCoding = info(Type).coding;
  static constexpr PanelLayout kLayout{kCoding};
  static constexpr Form kForm = form_of(kCoding, Dot);
  static constexpr size_t kBytes = kLayout.block_bytes;
  /// Q3_K's factor times its level reaches 128. Folding negates the factor and the scale, so that it fits a byte.
  static constexpr bool kNegates = kForm.folds && !kCoding.has_minimum;
  static constexpr bool kSharesFactorByte = kCoding.has_minimum && kCoding.factor_bytes == 1;

  template <size_t Group>
  DLLAMA_INLINE static Ints factor(const std::byte* block, size_t row) {
    const Ints byte = factor_byte(block, Group, row);
    if constexpr (kSharesFactorByte) return byte & 15;
    return kNegates ? -byte : byte;
  }

  template <size_t Group>
  DLLAMA_INLINE static Floats scale(const BlockCursor& at, size_t row) {
    const Floats common = load(head(at) + row);
    if constexpr (kCoding.factor_bytes > 0 && !kForm.folds) return common * to_floats(factor<Group>(at.block, row));
    return kNegates ? -common : common;
  }

  template <size_t Index>
  DLLAMA_INLINE static Floats shift(const BlockCursor& at, size_t row) {
    Floats minimum = load(head(at) + kPanelRows + row);
    if constexpr (kSharesFactorByte) {
      const Ints second = factor_byte(at.block, 1, row) >> 4 & 15;
      minimum *= to_floats(Index == 0 ? (factor_byte(at.block, 0, row) >> 4 & 15) - second : second);
    } else if constexpr (kCoding.factor_bytes > 0) {
      minimum *= to_floats(factor_byte(at.block, 1, row));
    }
    return kForm.offset == 0 ? -minimum : multiply_add(scale<0>(at, row), Floats(kForm.offset), -minimum);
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
  DLLAMA_INLINE static const Half* head(const BlockCursor& at) {
    return reinterpret_cast<const Half*>(
        kLayout.head_bytes > 0 ? at.heads + at.index / kBlocksInSuperblock * kLayout.head_bytes : at.block);
  }

  DLLAMA_INLINE static Ints factor_byte(const std::byte* block, size_t field, size_t row) {
    return load_widened(reinterpret_cast<const int8_t*>(block) + field * kPanelRows + row);
  }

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

/// A block whose levels are multiplied by their factors, which makes one group of its two.
template <class Source, ByteDot Dot>
struct Folded : Source {
  static constexpr Form kForm = form_of_bytes(Dot, Source::kForm.shifts);

  template <size_t Quad>
  DLLAMA_INLINE static Bytes codes(const std::byte* block, size_t row) {
    const auto factor = reinterpret_cast<Words>(Source::template factor<2 * Quad / kQuads>(block, row));
    // With 128 added every product is an unsigned byte, so a lane's four can be worked out as one number.
    const Words products = reinterpret_cast<Words>(Source::template codes<Quad>(block, row)) * factor +
                           (128 - Source::kForm.offset * factor) * 0x01010101U;
    return reinterpret_cast<Bytes>(products) ^ static_cast<uint8_t>(128 - kForm.offset);
  }
};

/// A block with a byte for each code and a float for each scale and shift. A batch unpacks a panel into this once, in
/// the cache, rather than once for every tile.
template <Form Of>
struct Unpacked {
  static constexpr Form kForm = Of;
  static constexpr size_t kShiftsAt = kQuads + Of.groups;
  static constexpr size_t kWords = kShiftsAt + Of.shifts;
  static constexpr size_t kBytes = kWords * kWordBytes;

  template <size_t Group>
  DLLAMA_INLINE static Floats scale(const BlockCursor& at, size_t row) {
    return load(reinterpret_cast<const float*>(at.block + (kQuads + Group) * kWordBytes) + row);
  }

  template <size_t Index>
  DLLAMA_INLINE static Floats shift(const BlockCursor& at, size_t row) {
    return load(reinterpret_cast<const float*>(at.block + (kShiftsAt + Index) * kWordBytes) + row);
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
      write_word(raw(Source::template scale<group>(source, row)), block, kQuads + group, row);
    });
    unroll<Of.shifts>([&](auto index) DLLAMA_INLINE {
      write_word(raw(Source::template shift<index>(source, row)), block, kShiftsAt + index, row);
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
