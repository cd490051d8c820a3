// A vision tower and its projector as the root holds them, whatever file they came from.
#pragma once

#include <optional>

#include "root/files/gguf.h"
#include "root/files/huggingface.h"
#include "root/vision/processor.h"

namespace dllama {

/// A matrix or a norm. A bias that is missing has no data.
struct Affine {
  StoredTensor weights;
  StoredTensor bias;
};

/// What one format calls a tower's tensors, most without their ".weight" or ".bias". Empty for what the model lacks.
struct TowerNames {
  std::string patches;
  std::string positions;
  std::string class_token;
  std::string first_norm;
  std::string last_norm;
  /// The layer's number and a dot follow, and then a name for each of kTowerRoles.
  std::string layers;
  std::array<std::string, 8> in_layer;
  std::vector<std::string> projector;
};

inline constexpr std::array<Role, 8> kTowerRoles{Role::AttentionNorm, Role::Query,           Role::Key, Role::Value,
                                                 Role::AttentionOut,  Role::FeedForwardNorm, Role::Up,  Role::Down};

struct Tower {
  Processor processor;
  /// A patch's side, in pixels.
  size_t patch = 0;
  /// Squares of this many patches a side make one row of the projector's input.
  size_t merge = 1;
  /// Of the layers that are run. Its head size and feed-forward width are the file's, which need not suit the kernels.
  ModelSpec spec;

  /// Its columns are [channel][y][x].
  Affine patches;
  StoredTensor positions;
  std::optional<StoredTensor> class_token;
  std::optional<Affine> first_norm;
  /// By TensorId::index().
  std::vector<StoredTensor> tensors;
  std::optional<Affine> last_norm;
  /// With a GELU between one and the next.
  std::vector<Affine> projector;

  [[nodiscard]] size_t patches_per_side() const { return processor.side / patch; }
  [[nodiscard]] size_t patch_count() const { return patches_per_side() * patches_per_side(); }
  [[nodiscard]] size_t output_width() const { return projector.back().weights.shape.rows; }

  /// Takes the tensors, once a reader has set the processor, the patch and merge sizes, and the spec's width, layers,
  /// heads, epsilon and activation. Throws Error if anything is missing, misshapen or past the limits.
  void adopt(const NamedTensors& named, const TowerNames& names);

  /// The spec with its head size and feed-forward width rounded up to whole blocks.
  [[nodiscard]] ModelSpec padded_spec(WeightType matrix_type) const;
};

/// Throws Error unless it is one of llama.cpp's mmproj files, of a supported kind.
Tower read_gguf_tower(const Gguf& gguf);
/// Nothing if the model has no tower, or, with a notice, if it is of a family that runs here for its text only.
std::optional<Tower> read_huggingface_tower(const FileFinder& find);

/// Throws Error unless there are three.
std::array<double, kChannels> per_channel(const std::vector<double>& values, std::string_view setting);

}  // namespace dllama
