#include <array>

#include "root/files/gguf.h"
#include "root/files/rope.h"

namespace dllama {
namespace {

std::string tensor_name(TensorId id) {
  constexpr std::array<const char*, kModelRoles + kLayerRoles> kNames{
      "token_embd", "output_norm", "output",   "attn_norm", "attn_q", "attn_k",
      "attn_v",     "attn_output", "ffn_norm", "ffn_gate",  "ffn_up", "ffn_down"};
  const auto role = static_cast<size_t>(id.role);
  return role < kModelRoles ? fmt::format("{}.weight", kNames[role])
                            : fmt::format("blk.{}.{}.weight", id.layer, kNames[role]);
}

/// Parts are named like model-00002-of-00005.gguf, and counted from 0 here.
Gguf open_part(const Gguf& any_part, size_t part) {
  const auto suffix = [&](size_t index) {
    return fmt::format("-{:05}-of-{:05}.gguf", index + 1, any_part.count("split.count"));
  };
  const std::string name = any_part.path().string();
  const std::string own_suffix = suffix(any_part.count("split.no"));
  if (!name.ends_with(own_suffix)) throw Error("this is part of a split model, so its name must end in {}", own_suffix);
  return Gguf(MappedFile(name.substr(0, name.size() - own_suffix.size()) + suffix(part)));
}

std::vector<float> read_rope(const Gguf& gguf, const ModelSpec& spec, NamedTensors& tensors) {
  if (const size_t turned = gguf.count("llama.rope.dimension_count", spec.head_size); turned != spec.head_size) {
    throw Error("RoPE over {} of a head's {} channels is not supported", turned, spec.head_size);
  }
  std::vector<float> frequencies = rope_frequencies(spec.head_size, gguf.number("llama.rope.freq_base", 10000));
  const std::string_view scaling = gguf.text("llama.rope.scaling.type", "linear");
  if (scaling != "linear" && scaling != "none") throw Error("the RoPE scaling '{}' is not supported", scaling);
  const double factor = gguf.number("llama.rope.scaling.factor", gguf.number("llama.rope.scale_linear", 0));
  if (scaling == "linear" && factor != 0) slow_all_frequencies(frequencies, factor);

  if (const auto entry = tensors.extract("rope_freqs.weight")) {
    const StoredTensor& tensor = entry.mapped();
    if (tensor.shape != Shape{1, frequencies.size()}) throw Error("the tensor {} has the wrong size", entry.key());
    std::vector<float> factors(frequencies.size());
    decode_row(tensor.type, tensor.data, factors);
    for (size_t pair = 0; pair < factors.size(); ++pair) frequencies[pair] /= factors[pair];
  }
  return frequencies;
}

}  // namespace

Gguf first_part(const Gguf& gguf) { return gguf.count("split.no", 0) == 0 ? gguf : open_part(gguf, 0); }

Model read_gguf_model(const Gguf& gguf) {
  if (const std::string_view architecture = gguf.text("general.architecture"); architecture != "llama") {
    throw Error("the architecture '{}' is not supported", architecture);
  }
  if (gguf.count("llama.expert_count", 0) > 0) throw Error("a mixture of experts is not supported");
  NamedTensors tensors = gguf.tensors();
  for (size_t part = 1; part < gguf.count("split.count", 1); ++part) tensors.merge(open_part(gguf, part).tensors());

  Model model;
  ModelSpec& spec = model.spec;
  spec.width = gguf.count("llama.embedding_length");
  spec.hidden = gguf.count("llama.feed_forward_length");
  spec.layers = gguf.count("llama.block_count");
  spec.heads = gguf.count("llama.attention.head_count");
  spec.kv_heads = gguf.count("llama.attention.head_count_kv", spec.heads);
  spec.head_size = gguf.count("llama.attention.key_length", spec.width / std::max<size_t>(1, spec.heads));
  spec.context = gguf.count("llama.context_length");
  // Within its window, a model with a sliding window attends to everything.
  if (const size_t window = gguf.count("llama.attention.sliding_window", 0))
    spec.context = std::min(spec.context, window);
  spec.norm_epsilon = static_cast<float>(gguf.number("llama.attention.layer_norm_rms_epsilon"));
  const auto embedding = tensors.find(tensor_name({Role::Embedding}));
  if (embedding == tensors.end()) throw Error("the tensor {} is missing", tensor_name({Role::Embedding}));
  spec.vocabulary = embedding->second.shape.rows;
  spec.validate_sizes();
  spec.rope_frequencies = read_rope(gguf, spec, tensors);
  model.adopt(std::move(tensors), [](TensorId id) { return tensor_name(id); });
  return model;
}

}  // namespace dllama
