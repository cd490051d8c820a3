#include "root/vision/encoder.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "common/model/footprint.h"

namespace dllama {
namespace {

/// Along one axis of a tensor, zeros follow each `group` values until there are `padded`.
struct Padding {
  size_t group;
  size_t padded;

  [[nodiscard]] size_t place_of(size_t index) const { return index / group * padded + index % group; }
};

/// A matrix in the form in which devices take it.
struct Converted {
  std::vector<std::byte> bytes;
  size_t stride;

  [[nodiscard]] StoredRows rows(Range range) const { return {&bytes[range.begin * stride], stride, range.size()}; }
};

Converted convert(const StoredTensor& tensor, WeightType type, Padding rows, Padding columns, ThreadPool& pool) {
  const Shape shape = tensor.shape;
  const size_t width = columns.place_of(shape.columns);
  // Zero bytes are zero weights in every type that can be encoded.
  Converted result{std::vector<std::byte>(rows.place_of(shape.rows) * row_bytes(type, width)), row_bytes(type, width)};
  pool.run(ceil_div(shape.rows, kBlock), [&](size_t task, size_t /*thread*/) {
    std::vector<float> stored(shape.columns);
    std::vector<float> padded(width);
    for (size_t row = task * kBlock; row < std::min(shape.rows, (task + 1) * kBlock); ++row) {
      decode_row(tensor.type, tensor.data + row * tensor.stride(), stored);
      for (size_t first = 0; first < shape.columns; first += columns.group) {
        std::copy_n(&stored[first], columns.group, &padded[columns.place_of(first)]);
      }
      encode_row(type, padded, &result.bytes[rows.place_of(row) * result.stride]);
    }
  });
  return result;
}

std::unique_ptr<Linear> make_linear(const Affine& affine, WeightType type, LocalNode& node) {
  const Shape stored = affine.weights.shape;
  const Shape shape{stored.rows, round_up(stored.columns, kBlock)};
  const Converted weights = convert(affine.weights, type, {1, 1}, {stored.columns, shape.columns}, node.pool());
  const std::vector<float> bias = affine.bias.values();
  return node.make_linear({type, shape, weights.rows({0, shape.rows}), bias});
}

Plan plan_for(const ModelSpec& spec, const LocalNode& node) {
  const Shard whole{.layers = {0, spec.layers}, .heads = {0, spec.heads}, .hidden = {0, spec.hidden}};
  const size_t kv_pages = ceil_div(spec.context, kPagePositions);
  return {{filling_gpu(spec, whole, kv_pages, node.info().free_gpu_memory)}, kv_pages};
}

Step step_over(size_t rows) {
  Segment segment{.rows = rows, .pages = std::vector<uint32_t>(ceil_div(rows, kPagePositions))};
  std::ranges::iota(segment.pages, 0);
  return {.segments = {segment}, .has_float_rows = true};
}

float gelu(float value) { return 0.5F * value * (1 + std::erf(value * (std::numbers::sqrt2_v<float> / 2))); }

}  // namespace

Encoder::Encoder(const Tower& tower, LocalNode& node, WeightType matrix_type)
    : node_(node),
      patch_(tower.patch),
      grid_(tower.patches_per_side()),
      merge_(tower.merge),
      width_(tower.spec.width),
      rank_(tower.padded_spec(matrix_type), plan_for(tower.padded_spec(matrix_type), node), 0, no_peers_, node),
      step_(step_over(tower.spec.context)),
      // Eight-bit blocks would blur the faint detail of a bright patch, and this product is small.
      patch_embedding_(make_linear(tower.patches, WeightType::F32, node)),
      positions_(tower.positions.values()),
      patches_(patch_count() * round_up(tower.patches.weights.shape.columns, kBlock)),
      rows_(positions_.size()) {
  for (size_t channel = 0; channel < kChannels; ++channel) {
    for (size_t byte = 0; byte < levels_[channel].size(); ++byte) {
      levels_[channel][byte] = static_cast<float>((static_cast<double>(byte) / 255 - tower.processor.mean[channel]) /
                                                  tower.processor.deviation[channel]);
    }
  }
  if (tower.class_token) node.kernels().blend(positions_.data(), 1, tower.class_token->values().data(), 1, width_);
  if (tower.first_norm) first_norm_ = {tower.first_norm->weights.values(), tower.first_norm->bias.values()};
  if (tower.last_norm) last_norm_ = {tower.last_norm->weights.values(), tower.last_norm->bias.values()};
  for (const Affine& matrix : tower.projector) {
    projector_.push_back({make_linear(matrix, matrix_type, node), matrix.weights.shape.rows});
  }
  load_layers(tower);
}

void Encoder::load_layers(const Tower& tower) {
  const ModelSpec& spec = rank_.spec();
  const auto padding = [&](Axis axis) {
    if (axis == Axis::Queries || axis == Axis::Keys) return Padding{tower.spec.head_size, spec.head_size};
    return Padding{tower.spec.size(axis), spec.size(axis)};
  };
  for (const Slice& slice : slices_of(spec, rank_.plan().shards[0])) {
    const RoleInfo& role = info(slice.id.role);
    const Converted converted =
        convert(tower.tensors[slice.id.index()], slice.type, padding(role.rows), padding(role.columns), node_.pool());
    const std::vector<Slice> pieces = slice.pieces();
    node_.pool().run(pieces.size(), [&](size_t index, size_t /*thread*/) {
      rank_.load(pieces[index], converted.rows(pieces[index].rows));
    });
  }
}

std::string Encoder::device() const {
  const Shard& shard = rank_.plan().shards[0];
  if (shard.gpu_layers == 0) return "cpu";
  std::string gpu = node_.info().device;
  if (shard.gpu_layers == shard.layers.size()) return gpu;
  return fmt::format("{} for {} of {} layers", gpu, shard.gpu_layers, shard.layers.size());
}

std::vector<float> Encoder::encode(const Image& tile) {
  embed(tile);
  rank_.run(step_, std::as_bytes(std::span(rows_)));
  merge_patches();
  return project();
}

void Encoder::embed(const Image& tile) {
  node_.pool().run(patch_count(), [&](size_t index, size_t /*thread*/) {
    float* target = &patches_[index * (patches_.size() / patch_count())];
    for (size_t channel = 0; channel < kChannels; ++channel) {
      for (size_t y = 0; y < patch_; ++y) {
        const uint8_t* source = tile.at(index % grid_ * patch_, index / grid_ * patch_ + y) + channel;
        for (size_t x = 0; x < patch_; ++x) *target++ = levels_[channel][source[x * kChannels]];
      }
    }
  });
  std::fill_n(rows_.begin(), width_, 0.0F);  // the class token's row has no patch
  patch_embedding_->apply(patches_, std::span(rows_).last(patch_count() * width_));
  node_.pool().run(rows_.size() / width_, [&](size_t index, size_t /*thread*/) {
    float* row = &rows_[index * width_];
    node_.kernels().blend(row, 1, &positions_[index * width_], 1, width_);
    normalize(first_norm_, row, row);
  });
}

/// Leaves out the class token, and lays the patches of each square side by side.
void Encoder::merge_patches() {
  const std::span<const float> patches = rank_.residual().last(patch_count() * width_);
  node_.pool().run(patch_count(), [&](size_t index, size_t /*thread*/) {
    const size_t x = index % grid_;
    const size_t y = index / grid_;
    const size_t square = y / merge_ * (grid_ / merge_) + x / merge_;
    const size_t place = (square * merge_ + y % merge_) * merge_ + x % merge_;
    normalize(last_norm_, &patches[index * width_], &rows_[place * width_]);
  });
}

std::vector<float> Encoder::project() {
  std::span<const float> input = std::span(rows_).first(patch_count() * width_);
  std::vector<float> result;
  for (const Projection& projection : projector_) {
    std::vector<float> output(output_rows() * projection.width);
    projection.linear->apply(input, output);
    if (&projection != &projector_.back()) {
      node_.pool().run(output_rows(), [&](size_t row, size_t /*thread*/) {
        for (float& value : std::span(output).subspan(row * projection.width, projection.width)) value = gelu(value);
      });
    }
    result = std::move(output);
    input = result;
  }
  return result;
}

void Encoder::normalize(const Norm& norm, const float* row, float* target) const {
  if (!norm.weights.empty()) {
    node_.kernels().standardize(row, norm.weights.data(), norm.bias.data(), rank_.spec().norm_epsilon, width_, target);
  } else if (row != target) {
    std::copy_n(row, width_, target);
  }
}

}  // namespace dllama
