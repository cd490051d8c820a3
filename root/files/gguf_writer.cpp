#include "root/files/gguf_writer.h"

#include <algorithm>

#include "common/system/bytes.h"
#include "common/system/machine.h"
#include "common/system/report.h"
#include "common/system/thread_pool.h"
#include "root/files/gguf.h"
#include "root/files/gguf_settings.h"

namespace dllama {
namespace {

constexpr size_t kAlignment = 32;

struct Entry {
  std::string name;
  WeightType type;
  std::vector<StoredTensor> stack;
  /// If not 0, the rows of each head of this size are reordered from halves to adjacent pairs.
  size_t paired_head = 0;

  [[nodiscard]] size_t bytes() const {
    return stack.size() * stack[0].shape.rows * row_bytes(type, stack[0].shape.columns);
  }
};

void add_window(GgufSettings& settings, const Model& model, const std::string& prefix) {
  const ModelSpec& spec = model.spec;
  const size_t first_global = std::ranges::find(spec.windowed_layers, false) - spec.windowed_layers.begin();
  const size_t period = first_global < spec.layers ? first_global + 1 : 0;
  ModelSpec regular{.layers = spec.layers};
  set_window(regular, spec.window, period);
  if (regular.windowed_layers != spec.windowed_layers)
    throw Error("GGUF cannot say which of this model's layers have a sliding window");
  settings.add(prefix + "attention.sliding_window", static_cast<uint32_t>(spec.window));
  settings.add(prefix + "attention.sliding_window_pattern", static_cast<uint32_t>(period));
  if (model.rope.windowed_theta)
    settings.add(prefix + "rope.freq_base_swa", static_cast<float>(*model.rope.windowed_theta));
}

GgufSettings settings_of(const Model& model) {
  const ModelSpec& spec = model.spec;
  if (ModelSpec implied{.score_divisor = gguf_score_divisor(*model.architecture, spec)};
      implied.score_scale() != spec.score_scale()) {
    throw Error("GGUF cannot hold this model's attention scale");
  }
  GgufSettings settings;
  const std::string prefix = std::string(model.architecture->name) + ".";
  const auto count = [&](const char* key, auto value) { settings.add(prefix + key, static_cast<uint32_t>(value)); };
  const auto number = [&](const char* key, double value) { settings.add(prefix + key, static_cast<float>(value)); };
  settings.add("general.architecture", model.architecture->name);
  settings.add("general.quantization_version", uint32_t{2});
  count("context_length", spec.context);
  count("embedding_length", spec.width);
  count("block_count", spec.layers);
  count("feed_forward_length", spec.hidden);
  count("attention.head_count", spec.heads);
  count("attention.head_count_kv", spec.kv_heads);
  for (const char* key : {"attention.key_length", "attention.value_length", "rope.dimension_count"})
    count(key, spec.head_size);
  number("attention.layer_norm_rms_epsilon", spec.norm_epsilon);
  if (spec.experts > 1) {
    count("expert_count", spec.experts);
    count("expert_used_count", spec.active_experts);
    count("expert_feed_forward_length", spec.hidden);
  }
  if (spec.window > 0) add_window(settings, model, prefix);

  const RopeSettings& rope = model.rope;
  const bool yarn = rope.scaling == RopeSettings::Scaling::Yarn;
  number("rope.freq_base", rope.theta);
  if (yarn || rope.scaling == RopeSettings::Scaling::Linear) {
    settings.add(prefix + "rope.scaling.type", yarn ? "yarn" : "linear");
    number("rope.scaling.factor", rope.factor);
  }
  if (yarn) {
    count("rope.scaling.original_context_length", rope.original_context);
    number("rope.scaling.yarn_beta_slow", rope.few_turns);
    number("rope.scaling.yarn_beta_fast", rope.many_turns);
  }
  number("rope.scaling.attn_factor", spec.rope_magnitude / static_cast<float>(rope.usual_magnitude()));
  return settings;
}

std::vector<Entry> entries_of(const Model& model, std::optional<WeightType> matrix_type) {
  const ModelSpec& spec = model.spec;
  std::vector<Entry> entries;
  for (const TensorId id : spec.tensor_ids()) {
    if (id.role == Role::Output && model.has_tied_output()) continue;
    const bool is_paired =
        (id.role == Role::Query || id.role == Role::Key) && spec.rope_layout != model.architecture->rope_layout;
    entries.push_back({gguf_tensor_name(spec, id),
                       id.is_plain() ? WeightType::F32 : matrix_type.value_or(model.tensor(id).type),
                       model.tensors[id.index()], is_paired ? spec.head_size : 0});
  }
  std::vector<float> divisors = model.rope.divisors;
  if (model.rope.scaling == RopeSettings::Scaling::Llama3) {
    divisors = rope_frequencies(spec.head_size, model.rope.theta);
    for (size_t pair = 0; pair < divisors.size(); ++pair) divisors[pair] /= spec.rope_frequencies[pair];
  }
  if (!divisors.empty())
    entries.push_back(
        {"rope_freqs.weight", WeightType::F32, {StoredTensor::of_values({1, divisors.size()}, divisors)}});
  return entries;
}

std::string header_of(const GgufSettings& settings, const std::vector<Entry>& entries) {
  std::string bytes = "GGUF";
  append_gguf<uint32_t>(bytes, 3);
  append_gguf<uint64_t>(bytes, entries.size());
  append_gguf(bytes, settings.count);
  bytes += settings.bytes;
  uint64_t offset = 0;
  for (const Entry& entry : entries) {
    std::vector<uint64_t> dimensions{entry.stack[0].shape.columns, entry.stack[0].shape.rows, entry.stack.size()};
    while (dimensions.back() == 1) dimensions.pop_back();
    append_gguf(bytes, entry.name);
    append_gguf(bytes, static_cast<uint32_t>(dimensions.size()));
    for (const uint64_t dimension : dimensions) append_gguf(bytes, dimension);
    append_gguf(bytes, gguf_type_number(entry.type));
    append_gguf(bytes, offset);
    offset += round_up(entry.bytes(), kAlignment);
  }
  bytes.resize(round_up(bytes.size(), kAlignment));
  return bytes;
}

void write_rows(const Entry& entry, const StoredTensor& tensor, ThreadPool& pool,
                FunctionRef<void(std::span<const std::byte>)> write) {
  const size_t size = row_bytes(entry.type, tensor.shape.columns);
  const size_t step = ceil_div(size_t{4} << 20U, size);
  std::vector<std::byte> buffer;
  for (size_t first = 0; first < tensor.shape.rows; first += step) {
    buffer.resize(std::min(step, tensor.shape.rows - first) * size);
    pool.run(buffer.size() / size, [&](size_t index, size_t /*thread*/) {
      size_t row = first + index;
      if (const size_t head = entry.paired_head) row = row / head * head + row % head / 2 + row % 2 * head / 2;
      convert_row(tensor.type, tensor.data + row * tensor.stride(), entry.type, &buffer[index * size],
                  {0, tensor.shape.columns});
    });
    write(buffer);
    drop_mapped_pages({tensor.data + first * tensor.stride(), buffer.size() / size * tensor.stride()});
  }
}

}  // namespace

void write_gguf(const Model& model, const Vocabulary& vocabulary, std::optional<WeightType> matrix_type,
                const Path& path) {
  GgufSettings settings = settings_of(model);
  add_vocabulary(settings, vocabulary, model.spec.vocabulary);
  const std::vector<Entry> entries = entries_of(model, matrix_type);
  uint64_t total = 0;
  for (const Entry& entry : entries) total += round_up(entry.bytes(), kAlignment);

  AtomicFile file(path);
  const std::string header = header_of(settings, entries);
  file.write(bytes_of(header));
  ThreadPool pool(usable_cores());
  ProgressBars progress;
  const size_t bar = progress.add(path.filename(), total);
  uint64_t done = 0;
  const auto write = [&](std::span<const std::byte> bytes) {
    file.write(bytes);
    progress.update(bar, done += bytes.size());
  };
  for (const Entry& entry : entries) {
    for (const StoredTensor& tensor : entry.stack) write_rows(entry, tensor, pool, write);
    write(std::vector<std::byte>(round_up(done, kAlignment) - done));
  }
  file.sync();
  file.commit();
}

}  // namespace dllama
