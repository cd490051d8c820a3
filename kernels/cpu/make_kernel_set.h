// Builds a whole KernelSet from one instruction set's primitives.
#pragma once

#include "kernels/cpu/attention.h"
#include "kernels/cpu/float_matmul.h"
#include "kernels/cpu/integer_matmul.h"
#include "kernels/cpu/rowwise.h"

namespace dllama {
namespace {

template <class Isa>
void multiply(const Product& product) {
  switch (product.type) {
    case WeightType::F32:
      return multiply_float_panels<float>(product);
    case WeightType::F16:
      return multiply_float_panels<Half>(product);
    case WeightType::BF16:
      return multiply_float_panels<BrainHalf>(product);
    case WeightType::Q40:
      return multiply_integers<Isa, Q40Format>(product);
    case WeightType::Q80:
      return multiply_integers<Isa, Q80Format<Isa::kUnsignedBytes>>(product);
  }
}

template <class Isa>
constexpr KernelSet make_kernel_set(const char* name) {
  return {.name = name,
          .multiply = multiply<Isa>,
          .quantize = quantize<Isa>,
          .weigh = weigh,
          .swiglu = swiglu,
          .blend = blend,
          .rotate = rotate,
          .store_position = store_position,
          .attend = attend,
          .encode_q80 = encode_q80,
          .add_q80 = add_q80,
          .block_maxima = block_maxima,
          .block_masses = block_masses};
}

}  // namespace
}  // namespace dllama
