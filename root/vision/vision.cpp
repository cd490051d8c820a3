#include "root/vision/vision.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <mutex>

#include "root/files/open.h"
#include "root/vision/encoder.h"

namespace dllama {
namespace {

/// Fourteen images of LLaVA 7B, or about fifty of SmolVLM-256M.
constexpr size_t kCacheBytes = size_t{128} << 20U;

constexpr std::string_view kLlavaTemplate =
    "{% for message in messages %}"
    "{% if message.role != 'system' %}{{ message.role | upper }}: {% endif %}"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}{% if part.type == 'image' %}{{ '<image>\\n' }}{% endif %}{% endfor %}"
    "{% for part in message.content %}{% if part.type == 'text' %}{{ part.text }}{% endif %}{% endfor %}"
    "{% endif %}"
    "{{ eos_token if message.role == 'assistant' else ' ' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}ASSISTANT:{% endif %}";

constexpr std::string_view kIdeficsTemplate =
    "{{ bos_token }}{% for message in messages %}{{ message.role | capitalize }}:"
    "{% if message.content is string %}{{ ' ' + message.content }}{% else %}{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else (' ' if loop.first else '') + part.text }}"
    "{% endfor %}{% endif %}"
    "{{ '<end_of_utterance>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}";

/// `is_named` says that the user gave this source as a tower, and not just as a model.
std::optional<Tower> read_tower(const std::string& source, bool is_named) {
  if (const FileFinder find = finder_for(source)) {
    std::optional<Tower> tower = read_huggingface_tower(find);
    if (!tower && is_named) throw Error("this model has no supported vision tower");
    return tower;
  }
  if (!is_named) return std::nullopt;
  return read_gguf_tower(Gguf(map_model_file(file_for(source))));
}

}  // namespace

struct Vision::State {
  struct Encoded {
    uint64_t key;
    std::vector<float> rows;
  };

  State(const Tower& tower, LocalNode& node, WeightType matrix_type)
      : processor(tower.processor), encoder(tower, node, matrix_type) {}

  const Processor processor;
  Encoder encoder;
  /// The latest to be used comes first.
  std::list<Encoded> cache;
  std::mutex figures_mutex;
  VisionFigures figures;
};

Vision::Vision(const Tower& tower, LocalNode& node, WeightType matrix_type)
    : state_(std::make_unique<State>(tower, node, matrix_type)) {
  const size_t side = tower.processor.side;
  const Clock::time_point start = Clock::now();
  const std::vector<float> rows = state_->encoder.encode({side, side, std::vector<uint8_t>(side * side * kChannels)});
  state_->figures.warm_up_seconds = seconds_since(start);
  state_->figures.device = state_->encoder.device();
  if (!std::ranges::all_of(rows, [](float value) { return std::isfinite(value); })) {
    throw Error("the vision tower gives values that are not numbers, so its weights are damaged");
  }
}

Vision::~Vision() = default;

PreparedImage Vision::prepare(std::span<const std::byte> file) const {
  return state_->processor.cut(decode_image(file), state_->encoder.output_rows());
}

std::span<const float> Vision::encode(const Tile& tile) {
  auto& cache = state_->cache;
  const auto found = std::ranges::find_if(cache, [&](const auto& entry) { return entry.key == tile.key; });
  if (found != cache.end()) {
    cache.splice(cache.begin(), cache, found);
    return found->rows;
  }
  const Clock::time_point start = Clock::now();
  cache.push_front({tile.key, state_->encoder.encode(tile.image)});
  const std::span<const float> rows = cache.front().rows;
  if (cache.size() > std::max<size_t>(1, kCacheBytes / rows.size_bytes())) cache.pop_back();

  const std::lock_guard lock(state_->figures_mutex);
  state_->figures.tiles += 1;
  state_->figures.patches += state_->encoder.patch_count();
  state_->figures.seconds += seconds_since(start);
  return rows;
}

VisionFigures Vision::figures() const {
  const std::lock_guard lock(state_->figures_mutex);
  return state_->figures;
}

std::string_view Vision::fallback_chat_template() const {
  return state_->processor.is_llava() ? kLlavaTemplate : kIdeficsTemplate;
}

std::unique_ptr<Vision> open_vision(const std::string& model, const std::string& mmproj, LocalNode& node, size_t width,
                                    WeightType matrix_type) {
  const std::string& source = mmproj.empty() ? model : mmproj;
  std::unique_ptr<Vision> vision;
  blame_on(source, [&] {
    const std::optional<Tower> tower = read_tower(source, !mmproj.empty());
    if (!tower) return;
    if (tower->output_width() != width) {
      throw Error("the projector is for a language model of width {}, but this one's is {}", tower->output_width(),
                  width);
    }
    vision = std::make_unique<Vision>(*tower, node, matrix_type);
  });
  return vision;
}

}  // namespace dllama
