#include "common/model/cuda/multiplier.h"

#include "common/model/cuda/sizes.h"

namespace dllama::gpu {

Multiplier::Multiplier(Stream& stream, bool with_blas, size_t most_rows, Shape largest)
    : stream_(stream), largest_(largest) {
  if (!with_blas || most_rows <= kMostRowsWithoutBlas) return;
  blas_ = std::make_unique<Blas>(stream);
  weights_ = stream.allocate<Half>(blas_weights(largest));
  input_ = stream.allocate<Half>(most_rows * largest.columns);
  factors_ = stream.allocate<float>(most_rows);
  sums_ = stream.allocate<float>(2 * most_rows * blas_outputs(largest));
}

void Multiplier::multiply(const Product& product) const {
  // cuBLAS would have to be told how many rows each expert has, which only the GPU knows.
  if (!blas_ || product.rows <= kMostRowsWithoutBlas || product.routes.tiles != nullptr) {
    return gpu::multiply(stream_.handle(), product);
  }
  round_to_halves(stream_.handle(), product.input, product.rows, input_, factors_);
  Product rounded = product;
  rounded.input.factors = factors_;
  if (product.ending == Ending::Activate) return multiply_in_parts(rounded);
  rounded.matrix_count = 1;
  for (const Matrix& matrix : std::span(product.matrices, product.matrix_count)) {
    rounded.matrices[0] = matrix;
    multiply_in_parts(rounded);
    rounded.first_output += matrix.panels * kPanelRows;
  }
}

void Multiplier::multiply_in_parts(const Product& whole) const {
  const size_t columns = whole.input.width;
  const size_t panels = whole.matrices[0].panels;
  const size_t parts =
      ceil_div(panels, std::min(blas_outputs(largest_), blas_weights(largest_) / columns) / kPanelRows);
  for (size_t index = 0; index < parts; ++index) {
    const Range range = even_part(panels, parts, index);
    const size_t outputs = range.size() * kPanelRows;
    Product part = whole;
    part.first_output += range.begin * kPanelRows;
    for (size_t matrix = 0; matrix < whole.matrix_count; ++matrix) {
      part.matrices[matrix] = whole.matrices[matrix].part(range);
      unpack_to_halves(stream_.handle(), part.matrices[matrix], weights_);
      blas_->multiply(weights_, {outputs, columns}, input_, whole.rows, sums_ + matrix * whole.rows * outputs);
    }
    finish_product(stream_.handle(), part, sums_);
  }
}

}  // namespace dllama::gpu
