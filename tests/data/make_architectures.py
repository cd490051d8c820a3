#!/usr/bin/env python3
"""Writes architectures.json: what transformers gives for small models of each architecture, and what the gguf package
gives for blocks of each weight type. The weights follow from a formula that the tests share.

Needs torch, transformers and gguf. The tests themselves need none of them.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from make_expected import derive_key
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

TOKENS = [derive_key(1, index) % 300 for index in range(48)]
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4, "head_dim": 32}
SIZES |= {"num_key_value_heads": 2, "vocab_size": 300, "max_position_embeddings": 1024}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 1e4, "factor": 8.0, "original_max_position_embeddings": 64}
GEMMA = {
    "sliding_window": 8,
    "query_pre_attn_scalar": 32,
    "layer_types": ["sliding_attention", "full_attention"],
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    },
}
TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama3": ("llama", SIZES | {"rope_parameters": LLAMA3 | {"low_freq_factor": 1.0, "high_freq_factor": 4.0}}),
    "linear": ("llama", SIZES | {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0}}),
    "mistral": ("mistral", SIZES | {"sliding_window": 8}),
    "mixtral": ("mixtral", SIZES | {"num_local_experts": 4}),
    "qwen2": ("qwen2", SIZES | {"tie_word_embeddings": True}),
    "yarn": ("qwen2", SIZES | {"rope_parameters": YARN}),
    "qwen3": ("qwen3", SIZES),
    "qwen3_moe": (
        "qwen3_moe",
        SIZES | {"num_experts": 4, "num_experts_per_tok": 3, "moe_intermediate_size": 64, "norm_topk_prob": True},
    ),
    "gemma3_text": ("gemma3_text", SIZES | GEMMA | {"query_pre_attn_scalar": 48}),
    "gemma3": ("gemma3", {"text_config": SIZES | GEMMA, "vision_config": TOWER, "mm_tokens_per_image": 4}),
}
TYPES = {"q40": "Q4_0", "q80": "Q8_0"} | {
    name.lower(): name for name in ["Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"]
}


def weights(number: int, name: str, shape: list[int]) -> torch.Tensor:
    """Uniform, about one for norms and about zero for the rest."""
    values = torch.tensor([derive_key(number, index) % 2001 / 1000 - 1 for index in range(int(np.prod(shape)))])
    return (values / 4 + (1 if "norm" in name else 0)).reshape(shape)


def record_model(kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    loader = AutoModelForImageTextToText if kind == "gemma3" else AutoModelForCausalLM
    with tempfile.TemporaryDirectory() as folder:
        loader.from_config(AutoConfig.for_model(kind, **settings)).save_pretrained(folder)
        file = Path(folder) / "model.safetensors"
        shapes = [(name, list(tensor.shape)) for name, tensor in sorted(load_file(file).items())]
        save_file({name: weights(number, name, shape) for number, (name, shape) in enumerate(shapes)}, file)
        model = loader.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
        config = json.loads((Path(folder) / "config.json").read_text())
    logits = model(input_ids=torch.tensor([TOKENS])).logits[0]
    return {
        "config": config,
        "tensors": shapes,
        "logits": [round(value, 4) for value in logits.flatten()[::149].tolist()],
    }


def record_type(name: str) -> dict[str, int]:
    """The first seed whose bytes give finite values, and a checksum of the bits of those."""
    kind = gguf.GGMLQuantizationType[name]
    columns, size = gguf.GGML_QUANT_SIZES[kind]
    for seed in range(1000):
        data = np.array([derive_key(seed, index) % 256 for index in range(1024 // columns * size)], np.uint8)
        with np.errstate(all="ignore"):
            values = gguf.dequantize(data, kind) + np.float32(0)
        if np.isfinite(values).all():
            checksum = 0
            for bits in values.view(np.uint32).flatten().tolist():
                checksum = derive_key(checksum, bits)
            return {"seed": seed, "checksum": checksum}
    raise SystemExit(f"no seed gives finite {name} values")


def main() -> None:
    entries: dict[str, Any] = {"types": {own: record_type(name) for own, name in TYPES.items()}}
    entries |= {name: record_model(*model) for name, model in MODELS.items()}
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    (Path(__file__).parent / "architectures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
