#include "common/system/error.h"
#include "root/generate/prompt.h"
#include "root/text/tokenizer.h"
#include "root/vision/vision.h"

namespace dllama {
namespace {

void append(Prompt& prompt, std::span<const Token> tokens) {
  prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
}

void append(Prompt& prompt, PreparedImage image, const Tokenizer& tokenizer, Vision& vision) {
  for (auto& piece : image.pieces) {
    if (const auto* markers = std::get_if<std::string>(&piece)) {
      const std::vector<Token> tokens = tokenizer.encode(*markers);
      append(prompt, std::span(tokens).subspan(tokenizer.begin_token() ? 1 : 0));
      continue;
    }
    // Shared, so that copies of the prompt do not copy the pixels.
    const auto tile = std::make_shared<const Tile>(std::get<Tile>(std::move(piece)));
    prompt.images.push_back(
        {prompt.tokens.size(), tile->rows, tile->key, [tile, &vision] { return vision.encode(*tile); }});
    prompt.tokens.resize(prompt.tokens.size() + tile->rows);
  }
}

}  // namespace

Prompt with_images(std::span<const Token> tokens, std::span<const size_t> places, std::vector<PreparedImage> images,
                   const Tokenizer& tokenizer, Vision& vision) {
  if (places.size() != images.size()) {
    throw Error("the prompt has places for {} images, but there are {}", places.size(), images.size());
  }
  Prompt prompt;
  size_t done = 0;
  for (size_t index = 0; index < images.size(); ++index) {
    const size_t place = places[index];
    if (place < done || place > tokens.size()) throw Error("an image cannot go before token {} of the prompt", place);
    append(prompt, tokens.subspan(done, place - done));
    append(prompt, std::move(images[index]), tokenizer, vision);
    done = place;
  }
  append(prompt, tokens.subspan(done));
  return prompt;
}

}  // namespace dllama
