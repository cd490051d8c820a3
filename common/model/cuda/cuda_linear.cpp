#include "common/model/cuda/cuda_linear.h"

#include "common/model/shard_weights.h"

namespace dllama::gpu {
namespace {

constexpr size_t kRowsAtOnce = 256;

}  // namespace

CudaLinear::CudaLinear(Card card, const Weights& weights)
    : stream_(card.index), multiplier_(stream_, card.has_blas, kRowsAtOnce, weights.shape) {
  const Slice whole{{Role::Up}, weights.type, {0, weights.shape.rows}, {0, weights.shape.columns}};
  std::vector<std::byte> packed(whole.packed_bytes());
  pack_piece(whole, {weights.rows.data, weights.rows.stride, weights.shape.rows}, whole.columns, Interleave::ForGpu,
             packed.data());
  auto* panels = stream_.allocate<std::byte>(packed.size());
  auto* bias = stream_.allocate<float>(weights.bias.size());
  stream_.upload(packed, panels);
  stream_.upload(weights.bias, bias);
  product_ = {.matrices = {{weights.type, panels, panel_bytes(weights.type, whole.columns),
                            weights.shape.rows / kPanelRows, whole.columns, bias}},
              .matrix_count = 1,
              .input = stream_.allocate_rows(kRowsAtOnce, weights.shape.columns),
              .ending = Ending::Store,
              .output = {weights.shape.rows, stream_.allocate<float>(kRowsAtOnce * weights.shape.rows)}};
}

void CudaLinear::apply(std::span<const float> input, std::span<float> output) {
  const size_t columns = product_.input.width;
  const size_t outputs = product_.output.width;
  for (size_t first = 0; first < input.size() / columns; first += kRowsAtOnce) {
    product_.rows = std::min(kRowsAtOnce, input.size() / columns - first);
    stream_.upload(input.subspan(first * columns, product_.rows * columns), product_.input.floats);
    quantize(stream_.handle(), product_.input, product_.rows);
    multiplier_.multiply(product_);
    stream_.download(product_.output.floats, output.subspan(first * outputs, product_.rows * outputs));
  }
}

}  // namespace dllama::gpu
