// Turns images into rows that stand in a prompt where the embeddings of tokens would.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/model/spec.h"
#include "root/vision/image.h"

namespace dllama {

class LocalNode;
class Tokenizer;
struct Prompt;
struct Tower;

/// A square that the tower sees at once.
struct Tile {
  Image image;
  /// A hash of the pixels.
  uint64_t key = 0;
  /// How many rows of the prompt it fills.
  size_t rows = 0;
};

struct PreparedImage {
  /// In the prompt's order. The texts are the model's own markers, and may spell control tokens.
  std::vector<std::variant<std::string, Tile>> pieces;
};

/// Totals since loading, without the warm-up and without tiles that were found in the cache.
struct VisionFigures {
  std::string device;
  size_t tiles = 0;
  size_t patches = 0;
  double seconds = 0;
  double warm_up_seconds = 0;
};

class Vision {
 public:
  /// Loads the tower on the node, which must outlive this, and warms it up.
  Vision(const Tower& tower, LocalNode& node, WeightType matrix_type);
  ~Vision();

  /// Decodes, resizes and cuts a file as the model's own processor does. Thread-safe. Throws as decode_image does.
  [[nodiscard]] PreparedImage prepare(std::span<const std::byte> file) const;

  /// [row][the language model's width], valid until the next call. Only for the thread that owns the node's pool.
  std::span<const float> encode(const Tile& tile);

  /// Thread-safe.
  [[nodiscard]] VisionFigures figures() const;

  /// Jinja, for a language model whose file holds no template.
  [[nodiscard]] std::string_view fallback_chat_template() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The tower in `mmproj`, or if that is empty the one in `model`, or null if that has none of a supported family.
/// Throws Error if the tower's settings are not supported or its rows are not `width` wide.
std::unique_ptr<Vision> open_vision(const std::string& model, const std::string& mmproj, LocalNode& node, size_t width,
                                    WeightType matrix_type = WeightType::Q80);

/// The tokens with each image put before the index that `places` gives it. Nothing is encoded until the prompt's rows
/// are asked for, so `vision` must outlive the prompt. Thread-safe.
Prompt with_images(std::span<const Token> tokens, std::span<const size_t> places, std::vector<PreparedImage> images,
                   const Tokenizer& tokenizer, Vision& vision);

}  // namespace dllama
