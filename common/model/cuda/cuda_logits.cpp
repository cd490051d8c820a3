#include "common/model/cuda/cuda_logits.h"

namespace dllama::gpu {
namespace {

static_assert(offsetof(TokenBias, token) == offsetof(LogitBias, token) &&
              offsetof(TokenBias, value) == offsetof(LogitBias, value));

/// Calls `body` with parts of at most `most` values.
template <class T, class Body>
void in_parts(std::span<T> values, size_t most, Body body) {
  for (size_t first = 0; first < values.size(); first += most) {
    body(values.subspan(first, std::min(most, values.size() - first)));
  }
}

}  // namespace

CudaLogits::CudaLogits(Stream& stream, size_t rows, size_t tokens)
    : stream_(stream),
      stride_(round_up(tokens, kBlock)),
      values_(stream.allocate<float>(rows * stride_)),
      biases_(stream.allocate<TokenBias>(stride_)),
      words_(stream.allocate<uint32_t>(stride_ / kBlock)),
      results_(stream.allocate<float>(stride_)) {}

void CudaLogits::edit_and_find_maxima(size_t row, const LogitEdits& edits, std::span<float> maxima) {
  float* logits = values_ + row * stride_;
  in_parts(edits.biases, stride_, [&](std::span<const LogitBias> part) {
    stream_.upload(part, biases_);
    add_biases(stream_.handle(), logits, biases_, part.size());
  });
  stream_.upload(edits.allowed, words_);
  mask_and_find_maxima(stream_.handle(), logits, edits.count, edits.allowed.empty() ? nullptr : words_, results_);
  stream_.download(results_, maxima);
}

void CudaLogits::find_masses(size_t row, float maximum, float factor, float floor, std::span<float> masses) {
  gpu::find_masses(stream_.handle(), values_ + row * stride_, masses.size(), {maximum, factor, floor}, results_);
  stream_.download(results_, masses);
}

void CudaLogits::fetch(size_t row, std::span<const uint32_t> blocks, float* logits) {
  in_parts(blocks, stride_ / kBlock, [&](std::span<const uint32_t> part) {
    stream_.upload(part, words_);
    gather_blocks(stream_.handle(), values_ + row * stride_, words_, part.size(), results_);
    stream_.download(results_, {logits, part.size() * kBlock});
    logits += part.size() * kBlock;
  });
}

}  // namespace dllama::gpu
