#include "root/files/architectures.h"

#include <algorithm>
#include <cmath>

#include "common/system/error.h"

namespace dllama {
namespace {

constexpr RoleSet kHeadNorms = roles_of({Role::QueryNorm, Role::KeyNorm});

constexpr std::array<Architecture, 5> kArchitectures{{
    {"llama", {}, RopeLayout::AdjacentPairs},
    {"qwen2", roles_of({Role::QueryBias, Role::KeyBias, Role::ValueBias})},
    {"qwen3", kHeadNorms},
    {"qwen3moe", kHeadNorms},
    {"gemma3", roles_of({Role::QueryNorm, Role::KeyNorm, Role::AttentionPostNorm, Role::FeedForwardPostNorm}),
     RopeLayout::Halves, Activation::Gelu, true, 6},
}};

struct Names {
  Role role;
  const char* gguf;
  const char* huggingface;
  const char* mixtral = nullptr;
};

constexpr std::array<Names, 17> kNames{{
    {Role::Embedding, "token_embd", "model.embed_tokens"},
    {Role::OutputNorm, "output_norm", "model.norm"},
    {Role::Output, "output", "lm_head"},
    {Role::AttentionNorm, "attn_norm", "input_layernorm"},
    {Role::Query, "attn_q", "self_attn.q_proj"},
    {Role::Key, "attn_k", "self_attn.k_proj"},
    {Role::Value, "attn_v", "self_attn.v_proj"},
    {Role::QueryNorm, "attn_q_norm", "self_attn.q_norm"},
    {Role::KeyNorm, "attn_k_norm", "self_attn.k_norm"},
    {Role::AttentionOut, "attn_output", "self_attn.o_proj"},
    {Role::AttentionPostNorm, "post_attention_norm", "post_attention_layernorm"},
    {Role::FeedForwardNorm, "ffn_norm", "post_attention_layernorm"},
    {Role::Router, "ffn_gate_inp", "gate", "gate"},
    {Role::Gate, "ffn_gate", "gate_proj", "w1"},
    {Role::Up, "ffn_up", "up_proj", "w3"},
    {Role::Down, "ffn_down", "down_proj", "w2"},
    {Role::FeedForwardPostNorm, "post_ffw_norm", "post_feedforward_layernorm"},
}};

/// A bias has the names of its matrix.
const Names& names_of(Role role) {
  return *std::ranges::find_if(kNames,
                               [&](const Names& names) { return names.role == info(role).bias_of.value_or(role); });
}

const char* suffix_of(Role role) { return info(role).bias_of ? "bias" : "weight"; }

}  // namespace

void Architecture::apply_to(ModelSpec& spec) const {
  spec.roles = kLanguageBasics | extra_roles | (spec.experts > 1 ? roles_of({Role::Router}) : RoleSet());
  spec.activation = activation;
  spec.embedding_scale = scales_embedding ? std::sqrt(static_cast<float>(spec.width)) : 1;
}

const Architecture& find_architecture(std::string_view gguf_name) {
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == gguf_name) return architecture;
  }
  throw Error("the architecture '{}' is not supported", gguf_name);
}

void set_window(ModelSpec& spec, size_t window, size_t period) {
  spec.window = window;
  spec.windowed_layers.clear();
  for (size_t layer = 0; layer < spec.layers; ++layer)
    spec.windowed_layers.push_back(period == 0 || (layer + 1) % period != 0);
}

std::string gguf_tensor_name(const ModelSpec& spec, TensorId id) {
  const std::string name =
      fmt::format("{}{}.{}", names_of(id.role).gguf, spec.stack_size(id.role) > 1 ? "_exps" : "", suffix_of(id.role));
  return id.role < Role::AttentionNorm ? name : fmt::format("blk.{}.{}", id.layer, name);
}

std::string gguf_expert_name(TensorId id) {
  return fmt::format("blk.{}.{}.{}.weight", id.layer, names_of(id.role).gguf, id.expert);
}

std::string huggingface_tensor_name(const ModelSpec& spec, TensorId id, bool is_mixtral) {
  const Names& names = names_of(id.role);
  std::string name = names.huggingface;
  if (id.role == Role::FeedForwardNorm && spec.has(Role::AttentionPostNorm)) name = "pre_feedforward_layernorm";
  if (names.mixtral != nullptr) {
    name = fmt::format("{}.{}{}", is_mixtral ? "block_sparse_moe" : "mlp",
                       spec.stack_size(id.role) > 1 ? fmt::format("experts.{}.", id.expert) : "",
                       is_mixtral ? names.mixtral : name);
  }
  if (id.role >= Role::AttentionNorm) name = fmt::format("model.layers.{}.{}", id.layer, name);
  return fmt::format("{}.{}", name, suffix_of(id.role));
}

}  // namespace dllama
