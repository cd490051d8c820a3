#pragma once

#include "common/model/rank.h"
#include "root/vision/tower.h"

namespace dllama {

/// A tower on this node's devices. Its layers are an ordinary rank's, in a cluster of one.
class Encoder {
 public:
  Encoder(const Tower& tower, LocalNode& node, WeightType matrix_type);

  [[nodiscard]] size_t patch_count() const { return grid_ * grid_; }
  [[nodiscard]] size_t output_rows() const { return patch_count() / (merge_ * merge_); }
  /// Where the layers run, which is not the node's GPU if they do not fit there.
  [[nodiscard]] std::string device() const;

  /// The tile must have the tower's size. Gives [output row][output width].
  std::vector<float> encode(const Image& tile);

 private:
  struct Norm {
    std::vector<float> weights;
    std::vector<float> bias;
  };

  struct Projection {
    std::unique_ptr<Linear> linear;
    size_t width;
  };

  void load_layers(const Tower& tower);
  void embed(const Image& tile);
  void merge_patches();
  std::vector<float> project();
  /// Copies the row if the norm is empty.
  void normalize(const Norm& norm, const float* row, float* target) const;

  LocalNode& node_;
  size_t patch_;
  size_t grid_;
  size_t merge_;
  size_t width_;
  Mesh no_peers_;
  Rank rank_;
  Step step_;

  /// The normalised value of each byte of each channel.
  std::array<std::array<float, 256>, kChannels> levels_{};
  std::unique_ptr<Linear> patch_embedding_;
  /// The class token's row comes first, if there is one, with the token added.
  std::vector<float> positions_;
  Norm first_norm_;
  Norm last_norm_;
  std::vector<Projection> projector_;

  std::vector<float> patches_;
  /// The tower's input, and later the projector's.
  std::vector<float> rows_;
};

}  // namespace dllama
