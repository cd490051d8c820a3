// How a lane reads its row's part of one block of a panel. The layout is that of kernels/packing.h.
#pragma once

#include "kernels/cuda/warp.cuh"

namespace dllama::gpu {

inline constexpr unsigned kQuads = kBlock / 4;

/// A lane's `Count` words of a plane, in loads of up to 128 bits.
template <unsigned Count>
__device__ inline void load_words(const std::byte* plane, uint32_t (&words)[Count]) {
  if constexpr (Count == 1) {
    words[0] = load<uint32_t>(plane + threadIdx.x * sizeof(uint32_t));
  } else if constexpr (Count == 2) {
    const auto pair = load<uint2>(plane + threadIdx.x * sizeof(uint2));
    words[0] = pair.x;
    words[1] = pair.y;
  } else {
#pragma unroll
    for (unsigned field = 0; field < Count / 4; ++field) {
      const auto four = load<uint4>(plane + (field * kWarp + threadIdx.x) * sizeof(uint4));
      words[4 * field] = four.x;
      words[4 * field + 1] = four.y;
      words[4 * field + 2] = four.z;
      words[4 * field + 3] = four.w;
    }
  }
}

/// Four codes' bits of a plane of `Width` words.
template <unsigned Width>
__device__ inline uint32_t quad_of(const uint32_t (&plane)[Width], unsigned quad) {
  return plane[quad % Width] >> (quad / Width * Width) & 0x01010101U * ((1U << Width) - 1);
}

inline constexpr auto kLevelWords = std::bit_cast<std::array<uint32_t, 4>>(kLevelTable);

/// Four codes' entries of kLevelTable.
__device__ inline uint32_t look_up(uint32_t codes) {
  constexpr uint32_t kWords[]{kLevelWords[0], kLevelWords[1], kLevelWords[2], kLevelWords[3]};
  const uint32_t nibbles = __byte_perm(codes | codes >> 4, 0, 0x0020);
  const uint32_t low = __byte_perm(kWords[0], kWords[1], nibbles & 0x7777);
  const uint32_t high = __byte_perm(kWords[2], kWords[3], nibbles & 0x7777);
  return __byte_perm(low, high, 0x3210 | (nibbles & 0x8888) >> 1);
}

/// A weight is its group's scale * (code - kOffset) - minimum, where a code is a signed byte. Making a block only
/// starts its loads; they are unpacked when they are used.
template <WeightType Type>
class QuantizedBlock {
 public:
  /// How many blocks fit in a thread's registers beside their unpacking.
  static constexpr unsigned kMostTogether = info(Type).coding.bits > 5 || info(Type).coding.uses_table ||
                                                    info(Type).coding.factor_bytes > 1
                                                ? 2
                                                : 4;

  QuantizedBlock() = default;
  __device__ QuantizedBlock(const std::byte* panel, Range columns, size_t index) {
    constexpr Coding kCoding = info(Type).coding;
    constexpr PanelLayout kLayout(kCoding);
    const std::byte* block = panel + kLayout.first_block(columns) + index * kLayout.block_bytes;
    load_words(block + kLayout.low_plane, low_);
    if constexpr (kHighBits > 0) load_words(block + kLayout.high_plane, high_);
    const size_t superblock = (columns.begin % kSuperblock / kBlock + index) / kBlocksInSuperblock;
    const std::byte* head = kLayout.head_bytes > 0 ? panel + superblock * kLayout.head_bytes : block;
    scale_ = load<uint16_t>(head + threadIdx.x * sizeof(Half));
    if constexpr (kHasMinimum) minimum_ = load<uint16_t>(head + (kWarp + threadIdx.x) * sizeof(Half));
    if constexpr (kCoding.factor_bytes > 0) factors_[0] = load<int8_t>(block + threadIdx.x);
    if constexpr (kCoding.factor_bytes * kGroups > 1) factors_[1] = load<int8_t>(block + kWarp + threadIdx.x);
  }

  [[nodiscard]] __device__ float weight(unsigned column) const {
    const GroupScale scales = scales_of(column * kGroups / kBlock);
    const int code = static_cast<int8_t>(codes(column / 4) >> (column % 4 * 8));
    return scales.scale * static_cast<float>(code - kOffset) - scales.minimum;
  }

  /// With that block of the input, which is the same for the whole warp.
  [[nodiscard]] __device__ float dot(const Rows& input, size_t block) const {
    const auto low = load<int4>(input.codes + block * kBlock);
    const auto high = load<int4>(input.codes + block * kBlock + sizeof(int4));
    const auto rest = load<uint2>(input.scales + block);
    const int values[kQuads]{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    const int half_sums[]{static_cast<int16_t>(rest.y), static_cast<int16_t>(rest.y >> 16)};
    float total = 0;
#pragma unroll
    for (unsigned group = 0; group < kGroups; ++group) {
      const int sum = kGroups == 1 ? half_sums[0] + half_sums[1] : half_sums[group];
      int product = -kOffset * sum;
#pragma unroll
      for (unsigned quad = group * kQuads / kGroups; quad < (group + 1) * kQuads / kGroups; ++quad) {
        product = __dp4a(static_cast<int>(codes(quad)), values[quad], product);
      }
      const GroupScale scales = scales_of(group);
      total = fmaf(scales.scale, static_cast<float>(product), total);
      if constexpr (kHasMinimum) total = fmaf(-scales.minimum, static_cast<float>(sum), total);
    }
    return total * __uint_as_float(rest.x);
  }

 private:
  static constexpr unsigned kGroups = info(Type).coding.groups;
  static constexpr bool kHasMinimum = info(Type).coding.has_minimum;
  static constexpr int kOffset = kHasMinimum ? 0 : info(Type).coding.half_range();
  static constexpr bool kUsesTable = info(Type).coding.uses_table;
  static constexpr unsigned kLowBits = PanelLayout(info(Type).coding).low_bits;
  static constexpr unsigned kHighBits = PanelLayout(info(Type).coding).high_bits;

  [[nodiscard]] __device__ uint32_t codes(unsigned quad) const {
    uint32_t four = quad_of(low_, quad);
    if constexpr (kHighBits > 0) four |= quad_of(high_, quad) << kLowBits;
    return kUsesTable ? look_up(four) : four;
  }

  [[nodiscard]] __device__ GroupScale scales_of(unsigned group) const {
    return group_scale<info(Type).coding>(low_half(scale_), low_half(minimum_), factors_[group], factors_[1]);
  }

  uint32_t low_[kLowBits];
  uint32_t high_[kHighBits > 0 ? kHighBits : 1]{};
  uint16_t scale_;
  uint16_t minimum_ = 0;
  int8_t factors_[2]{};
};

template <WeightType Type>
class FloatBlock {
 public:
  static constexpr unsigned kMostTogether = 1;

  FloatBlock() = default;
  __device__ FloatBlock(const std::byte* panel, Range /*columns*/, size_t index) {
    load_words(panel + index * kWarp * sizeof words_, words_);
  }

  [[nodiscard]] __device__ float weight(unsigned column) const {
    if constexpr (Type == WeightType::F32) {
      return __uint_as_float(words_[column]);
    } else {
      const uint32_t bits = words_[column / 2] >> (column % 2 * 16);
      return Type == WeightType::F16 ? low_half(bits) : __uint_as_float(bits << 16);
    }
  }

  [[nodiscard]] __device__ float dot(const Rows& input, size_t block) const {
    float total = 0;
#pragma unroll
    for (unsigned column = 0; column < kBlock; column += 4) {
      const auto four = load<float4>(input.floats + block * kBlock + column);
      total = fmaf(weight(column), four.x, total);
      total = fmaf(weight(column + 1), four.y, total);
      total = fmaf(weight(column + 2), four.z, total);
      total = fmaf(weight(column + 3), four.w, total);
    }
    return total;
  }

 private:
  uint32_t words_[kBlock * sizeof(StoredFloat<Type>) / sizeof(uint32_t)];
};

template <class Block>
struct BlockKind {
  using Type = Block;
};

/// Calls `visit` with the BlockKind that reads that type.
template <size_t Index = 0, class Visit>
__device__ __forceinline__ void with_block_kind(WeightType type, Visit visit) {
  constexpr auto kType = static_cast<WeightType>(Index);
  constexpr bool kQuantized = info(kType).is_quantized();
  constexpr size_t kTypes = kWeightTypes.size();
  if (type == kType) {
    visit(BlockKind<std::conditional_t<kQuantized, QuantizedBlock<kType>, FloatBlock<kType>>>{});
  } else if constexpr (Index + 1 < kTypes) {
    with_block_kind<Index + 1>(type, visit);
  }
}

}  // namespace dllama::gpu
