// AVX-512 VNNI for cores with four vector pipes, of which only two can multiply.
//
// Winograd's inner product, (w1 + x2)(w2 + x1) = w1 x1 + w2 x2 + w1 w2 + x1 x2, trades one multiplication for two byte
// additions on the idle pipes. The last two terms belong to the weights alone and to the activations alone, so they are
// worked out once and taken off where the sum starts. It is exact, and gives the bits of the plain kernel.
#include "kernels/cpu/isa/vnni_dot.h"
#include "kernels/cpu/make_kernel_set.h"

namespace dllama {
namespace {

/// Quads q and q + 4 make pair q. Doing one pair the plain way keeps all four pipes equally busy.
constexpr size_t kPairs = kQuads / 2;
constexpr size_t kPlainPair = 3;

/// Signed weights, with 128 added to those that are VPDPBUSD's unsigned operand. A last word holds their start.
template <Form Of>
struct WinogradFormat : Unpacked<Of> {
  using Base = Unpacked<Of>;
  static constexpr size_t kBytes = Base::kBytes + kWordBytes;

  static Ints starts(const std::byte* block, size_t row) { return load_as<Ints>(block + Base::kBytes + row * 4); }

  template <class Source>
  DLLAMA_INLINE static void unpack_codes(const std::byte* __restrict source, size_t row, std::byte* __restrict block) {
    Ints products{};
    unroll<kPairs>([&](auto pair) DLLAMA_INLINE {
      constexpr auto kFirstShift = static_cast<uint8_t>(128 - Of.offset);
      constexpr auto kSecondShift = static_cast<uint8_t>((pair == kPlainPair ? 128 : 0) - Of.offset);
      const Bytes first = Source::template codes<pair>(source, row) + kFirstShift;
      const Bytes second = Source::template codes<pair + kPairs>(source, row) + kSecondShift;
      if (pair != kPlainPair) products = VnniDot::multiply_add(products, first, second);
      Base::write_word(first, block, pair, row);
      Base::write_word(second, block, pair + kPairs, row);
    });
    Base::write_word(kRounderBits - products, block, Base::kWords, row);
  }
};

struct Avx512VnniZen5 : IsaDefaults {
  static constexpr size_t kTileRows = 6;
  static constexpr ByteDot kByteDot = ByteDot::Unsigned;
  /// Leaves room in a byte for a weight to be added.
  static constexpr float kLargestActivation = 120;
  /// Weights that are marked as used only once are not written on to the third-level cache, which reads 5% faster.
  static constexpr int kPrefetchLocality = 0;

  template <CodeRange Codes>
  using Dot = VnniDot;
  /// Only four-bit weights fit in a byte beside an activation.
  template <Form Of>
  using Staged = std::conditional_t<Of.offset == 8, WinogradFormat<Of>, Unpacked<Of>>;

  /// The activations' own terms are simply left in the sum, as part of the number that it is said to start from.
  static Floats start_terms(const Floats* activations) {
    const __mmask16 plain = 0xF << 4 * kPlainPair;
    return _mm512_mask_blend_ps(plain, activations[0] * (activations[1] + 128.0F),
                                (activations[0] + activations[1]) * 128.0F);
  }

  template <class Dot, class Format, size_t Group, size_t Vectors, size_t Rows>
  DLLAMA_INLINE static void dot_group(const TileBlock& at, Ints (&dots)[Rows][Vectors]) {
    if constexpr (std::is_same_v<Format, WinogradFormat<Format::kForm>>) {
      winograd_block<Format>(at, dots);
    } else {
      IsaDefaults::dot_group<Dot, Format, Group>(at, dots);
    }
  }

  template <class Format, size_t Vectors, size_t Rows>
  DLLAMA_INLINE static void winograd_block(const TileBlock& at, Ints (&dots)[Rows][Vectors]) {
    unroll<Rows>([&](auto r) DLLAMA_INLINE {
      unroll<Vectors>([&](auto v)
                          DLLAMA_INLINE { dots[r][v] = Format::starts(at.weights.block, at.row + v * kLanes); });
    });
    unroll<kPairs>([&](auto pair) DLLAMA_INLINE {
      Bytes firsts[Vectors];
      Bytes seconds[Vectors];
      unroll<Vectors>([&](auto v) DLLAMA_INLINE {
        firsts[v] = in_register(Format::template codes<pair>(at.weights.block, at.row + v * kLanes));
        seconds[v] = in_register(Format::template codes<pair + kPairs>(at.weights.block, at.row + v * kLanes));
      });
      unroll<Rows>([&](auto r) DLLAMA_INLINE {
        const Bytes x1 = VnniDot::quad<pair>(at.activations[r * at.stride].values);
        const Bytes x2 = VnniDot::quad<pair + kPairs>(at.activations[r * at.stride].values);
        unroll<Vectors>([&](auto v) DLLAMA_INLINE {
          dots[r][v] = pair == kPlainPair
                           ? VnniDot::multiply_add(VnniDot::multiply_add(dots[r][v], firsts[v], x1), seconds[v], x2)
                           : VnniDot::multiply_add(dots[r][v], firsts[v] + x2, seconds[v] + x1);
        });
      });
    });
  }

  /// Stops the compiler from loading the value again at each use; loads are as scarce here as arithmetic.
  static Bytes in_register(Bytes value) {
    asm("" : "+v"(value));
    return value;
  }
};

}  // namespace

extern constinit const KernelSet kAvx512VnniZen5Kernels = make_kernel_set<Avx512VnniZen5>("avx512-vnni-zen5");

}  // namespace dllama
