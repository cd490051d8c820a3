#!/usr/bin/env python3
"""Writes vision.json: small vision models' settings, and what Pillow and transformers make of made-up images.

Weights and images come from formulas that tests/root/vision/support.cpp shares. Needs torch, transformers and pillow.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

REAL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SAMPLES = 48
TEXT = {"model_type": "llama", "hidden_size": 128, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 300}
CLIP = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3, "num_attention_heads": 2}
# Neither its head size nor its feed-forward width is a multiple of 32, and its patches leave a margin.
SIGLIP = {"hidden_size": 96, "intermediate_size": 112, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAVA = {"model_type": "llava", "vision_config": CLIP | {"image_size": 126, "patch_size": 14}}
IDEFICS = {"model_type": "idefics3", "scale_factor": 2, "vision_config": SIGLIP | {"image_size": 60, "patch_size": 14}}
CLIP_SIZES = {"size": {"shortest_edge": 126}, "crop_size": {"height": 126, "width": 126}}
IDEFICS_SIZES = {"size": {"longest_edge": 180}, "max_image_size": {"longest_edge": 60}}
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "llava": (LLAVA, CLIP_SIZES),
    "llava_padded": (LLAVA, CLIP_SIZES | {"do_pad": True}),
    "idefics": (IDEFICS, IDEFICS_SIZES),
    "idefics_whole": (IDEFICS, IDEFICS_SIZES | {"do_image_splitting": False, "resample": 2}),
}
IMAGE_SIZES = [(301, 170), (45, 77), (126, 126), (700, 2), (130, 900)]


def random_bits(key: int, count: int) -> NDArray[np.uint64]:
    """derive_key of common/system/random.h, for each index."""
    bits = np.uint64(key) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


def made_up_image(width: int, height: int) -> Image.Image:
    y, x, channel = np.indices((height, width, 3))
    noise = (random_bits(0, x.size) % np.uint64(32)).astype(np.int64).reshape(x.shape)
    return Image.fromarray(((x * (channel + 1) + y * (3 - channel) + noise) % 256).astype(np.uint8))


def made_up_weights(name: str, shape: list[int]) -> torch.Tensor:
    count = int(np.prod(shape))
    values = (random_bits(zlib.crc32(name.encode()), count) % np.uint64(2001)).astype(np.float64) / 1000 - 1
    values *= 2 / np.sqrt(count / shape[0]) if len(shape) > 1 else 0.3
    return torch.tensor(values + (len(shape) == 1 and name.endswith("weight")), dtype=torch.float32).reshape(shape)


def embed(model: transformers.PreTrainedModel, pixel_values: torch.Tensor) -> list[list[float]]:
    """Some values of each tile's rows, spread evenly."""
    rows = torch.stack(list(model.get_image_features(pixel_values).pooler_output))
    tiles = rows.reshape(len(pixel_values.flatten(end_dim=-4)), -1)
    return [[round(float(tile[i * (len(tile) - 1) // (SAMPLES - 1)]), 4) for i in range(SAMPLES)] for tile in tiles]


def checksums(processor: transformers.BaseImageProcessor, image: Image.Image) -> list[int]:
    tiles = processor(image, do_rescale=False, do_normalize=False, return_tensors="pt")["pixel_values"]
    return [zlib.crc32(tile.permute(1, 2, 0).byte().numpy().tobytes()) for tile in tiles.flatten(end_dim=-4)]


def small_case(config: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**config, text_config=dict(TEXT)))
    shapes = {
        name: list(value.shape)
        for name, value in model.named_parameters()
        if not name.startswith(("language_model", "text_model"))
    }
    model.load_state_dict({name: made_up_weights(name, shape) for name, shape in shapes.items()}, strict=False)
    is_llava = config["model_type"] == "llava"
    kind = transformers.LlavaImageProcessorPil if is_llava else transformers.Idefics3ImageProcessorPil
    processor = kind(**settings)
    return {
        "config": config,
        "processor": settings,
        "shapes": shapes,
        "images": [{"size": size, "checksums": checksums(processor, made_up_image(*size))} for size in IMAGE_SIZES],
        "rows": embed(model.eval(), processor(made_up_image(*IMAGE_SIZES[0]), return_tensors="pt")["pixel_values"]),
    }


def real_case() -> dict[str, Any]:
    model = transformers.AutoModel.from_pretrained(REAL_MODEL, dtype=torch.float32)
    tiler = transformers.Idefics3ImageProcessorPil.from_pretrained(REAL_MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(REAL_MODEL)
    processor = transformers.Idefics3Processor(tiler, tokenizer, image_seq_len=64)
    size = (640, 250)
    inputs = processor(text="User:<image>What?", images=[made_up_image(*size)], return_tensors="pt")
    return {
        "model": REAL_MODEL,
        "size": size,
        "checksums": checksums(tiler, made_up_image(*size)),
        "tokens": [0 if token == model.config.image_token_id else token for token in inputs["input_ids"][0].tolist()],
        "last_rows": embed(model, inputs["pixel_values"][:, -1:])[0],
    }


def main() -> None:
    torch.set_grad_enabled(False)
    cases = {name: small_case(*json.loads(json.dumps(case))) for name, case in CASES.items()} | {"real": real_case()}
    lines = [f'"{name}":{json.dumps(case, separators=(",", ":"))}' for name, case in cases.items()]
    (Path(__file__).parent / "vision.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
