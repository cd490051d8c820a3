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
  with_type(product.type, [&](auto type) {
    if constexpr (info(type).is_quantized()) {
      multiply_integers<Isa, type>(product);
    } else {
      multiply_float_panels<StoredFloat<type>>(product);
    }
  });
}

template <class Isa>
constexpr KernelSet make_kernel_set(const char* name) {
  return {.name = name,
          .multiply = multiply<Isa>,
          .quantize = quantize<Isa>,
          .weigh = weigh,
          .ordered_dot = ordered_dot,
          .standardize = standardize,
          .activate = activate,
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
