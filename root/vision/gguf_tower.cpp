#include "common/system/report.h"
#include "root/vision/tower.h"

namespace dllama {
namespace {

/// LLaVA takes the output of CLIP's last layer but one, and the converter has left the last one out already.
size_t llava_layers(const Gguf& gguf, size_t stored_layers) {
  if (gguf.numbers("clip.vision.feature_layer").size() > 1) {
    throw Error("a projector over several of the tower's layers is not supported");
  }
  return gguf.count("clip.vision.feature_layer", stored_layers);
}

void set_up_llava(const Gguf& gguf, const NamedTensors& tensors, Tower& tower, TowerNames& names) {
  if (gguf.text("clip.vision.mm_patch_merge_type", "flat") != "flat" || tensors.contains("model.image_newline") ||
      gguf.text("clip.vision.image_aspect_ratio", "pad") == "anyres") {
    throw Error("LLaVA 1.6 is not supported; LLaVA 1.5 and SmolVLM are");
  }
  if (tensors.contains("mm.3.weight")) throw Error("the projector mlp_norm is not supported; mlp and idefics3 are");
  if (!tensors.contains("mm.0.weight")) throw Error("this CLIP model has no projector");
  // These files are made from LLaVA's original checkpoints, which were trained on padded images.
  tower.processor.framing = Framing::Pad;
  tower.processor.edge = tower.processor.side;
  tower.spec.layers = llava_layers(gguf, tower.spec.layers);
  names.class_token = "v.class_embd";
  names.first_norm = "v.pre_ln";
  names.projector = {"mm.0", "mm.2"};
}

void set_up_idefics(const Gguf& gguf, Tower& tower, TowerNames& names) {
  tower.processor.framing = Framing::Split;
  tower.processor.filter = Filter::Lanczos;
  // Older files lack this; the processors of that time all had four tiles a side.
  tower.processor.edge = gguf.count("clip.vision.preproc_image_size", 4 * tower.processor.side);
  tower.merge = gguf.count("clip.vision.projector.scale_factor");
  names.last_norm = "v.post_ln";
  names.projector = {"mm.model.fc"};
}

}  // namespace

Tower read_gguf_tower(const Gguf& gguf) {
  if (const std::string_view architecture = gguf.text("general.architecture", ""); architecture != "clip") {
    throw Error("this is not an mmproj file: its architecture is '{}'", printable(architecture));
  }
  // The oldest files name no projector, since there was only one.
  const std::string_view kind = gguf.text("clip.projector_type", gguf.text("clip.vision.projector_type", "mlp"));
  if (kind != "mlp" && kind != "idefics3") {
    throw Error("the projector {} is not supported; mlp (LLaVA 1.5) and idefics3 (SmolVLM) are", printable(kind));
  }

  Tower tower;
  tower.processor.side = gguf.count("clip.vision.image_size");
  tower.processor.mean = per_channel(gguf.numbers("clip.vision.image_mean"), "clip.vision.image_mean");
  tower.processor.deviation = per_channel(gguf.numbers("clip.vision.image_std"), "clip.vision.image_std");
  tower.patch = gguf.count("clip.vision.patch_size");
  tower.spec.width = gguf.count("clip.vision.embedding_length");
  tower.spec.layers = gguf.count("clip.vision.block_count");
  tower.spec.heads = gguf.count("clip.vision.attention.head_count");
  tower.spec.norm_epsilon = static_cast<float>(gguf.number("clip.vision.attention.layer_norm_epsilon"));
  tower.spec.activation = gguf.count("clip.use_gelu", 0) != 0   ? Activation::Gelu
                          : gguf.count("clip.use_silu", 0) != 0 ? Activation::Silu
                                                                : Activation::QuickGelu;

  const NamedTensors tensors = gguf.tensors();
  // Older converters call the first feed-forward matrix "down" and the second "up".
  const auto down = tensors.find("v.blk.0.ffn_down.weight");
  const bool swapped = down != tensors.end() && down->second.shape.columns == tower.spec.width;
  TowerNames names{.patches = "v.patch_embd",
                   .positions = "v.position_embd",
                   .layers = "v.blk.",
                   .in_layer = {"ln1", "attn_q", "attn_k", "attn_v", "attn_out", "ln2", swapped ? "ffn_down" : "ffn_up",
                                swapped ? "ffn_up" : "ffn_down"}};
  kind == "mlp" ? set_up_llava(gguf, tensors, tower, names) : set_up_idefics(gguf, tower, names);
  tower.adopt(tensors, names);
  return tower;
}

}  // namespace dllama
