#!/usr/bin/env python3
"""Writes vision.json: small vision models' settings, and what Pillow and transformers make of made-up images.

Weights and images come from formulas that tests/support/vision_models.cpp shares. Needs torch, transformers and pillow.
"""

import json
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent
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

# Whole models: the tower's settings, the processor's, and the sizes of the images that each is asked about.
QUESTIONS: dict[str, tuple[dict[str, Any], dict[str, Any], list[tuple[int, int]]]] = {
    "llava": (LLAVA, CLIP_SIZES, IMAGE_SIZES[:2]),
    "idefics3": (IDEFICS, IDEFICS_SIZES, IMAGE_SIZES[:1]),
    "smolvlm": (IDEFICS | {"model_type": "smolvlm"}, IDEFICS_SIZES | {"do_image_splitting": False}, IMAGE_SIZES[:2]),
}
QUESTION = "What is the keeper doing?"
ANSWER_TOKENS = 3
# Every seventeenth, of the ids that both tokenizers have.
SAMPLED_LOGITS = slice(0, 600, 17)
LANGUAGE = TEXT | {"intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 704}
LANGUAGE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": None, "eos_token_id": None}
PARTS = "{% for part in messages[0].content %}{{ part.text if part.type == 'text' else IMAGE }}{% endfor %}"
LLAVA_TEMPLATE = "USER: " + PARTS.replace("IMAGE", "'<image>\\n'") + " ASSISTANT:"
IDEFICS_TEMPLATE = "{{ bos_token }}User:" + PARTS.replace("IMAGE", "'<image>'") + "<end_of_utterance>\nAssistant:"
IDEFICS_TOKENS = ["<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
IDEFICS_TOKENS += [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2, 3)]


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


def whole_processor(is_llava: bool, settings: dict[str, Any], tokenizer_file: str) -> transformers.ProcessorMixin:
    tokenizer = transformers.TokenizersBackend(
        tokenizer_file=str(HERE / tokenizer_file), bos_token="<s>" if is_llava else "<|begin_of_text|>"
    )
    tokenizer.add_tokens(["<image>"] + ([] if is_llava else IDEFICS_TOKENS), special_tokens=True)
    if is_llava:
        return transformers.LlavaProcessor(
            transformers.CLIPImageProcessorPil(**settings),
            tokenizer,
            patch_size=14,
            vision_feature_select_strategy="default",
            num_additional_image_tokens=1,
            chat_template=LLAVA_TEMPLATE,
        )
    tiler = transformers.Idefics3ImageProcessorPil(**settings)
    return transformers.Idefics3Processor(tiler, tokenizer, image_seq_len=4, chat_template=IDEFICS_TEMPLATE)


def question_case(config: dict[str, Any], settings: dict[str, Any], sizes: list[list[int]]) -> dict[str, Any]:
    """A folder as transformers saves it, and what the model that it loads from there answers."""
    is_llava = config["model_type"] == "llava"
    tokenizer_file = "llama2.json" if is_llava else "llama3.json"
    processor = whole_processor(is_llava, settings, tokenizer_file)
    config |= {"text_config": dict(LANGUAGE), "image_token_id": processor.image_token_id, "pad_token_id": None}
    loader = transformers.AutoModelForImageTextToText
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        loader.from_config(transformers.AutoConfig.for_model(**config)).save_pretrained(folder)
        processor.save_pretrained(folder)
        shapes = {name: list(value.shape) for name, value in sorted(load_file(folder / "model.safetensors").items())}
        save_file({name: made_up_weights(name, shape) for name, shape in shapes.items()}, folder / "model.safetensors")
        model = loader.from_pretrained(folder, dtype=torch.float32)
        files = {file.name: json.loads(file.read_text()) for file in sorted(folder.glob("*config.json"))}

    parts = [{"type": "image", "image": made_up_image(*size)} for size in sizes] + [{"type": "text", "text": QUESTION}]
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": parts}], tokenize=True, return_dict=True, return_tensors="pt"
    )
    prompt = inputs["input_ids"][0].tolist()
    answer = model.generate(**inputs, max_new_tokens=ANSWER_TOKENS, output_logits=True, return_dict_in_generate=True)
    added = processor.tokenizer.added_tokens_decoder
    return {
        "files": files,
        "chat_template": processor.chat_template,
        "tokenizer": tokenizer_file,
        "special_tokens": {token.content: id for id, token in added.items() if id >= processor.image_token_id},
        "shapes": shapes,
        "sizes": sizes,
        "question": QUESTION,
        "prompt": [0 if token == processor.image_token_id else token for token in prompt],
        "answer": answer.sequences[0, len(prompt) :].tolist(),
        "logits": [[round(logit, 4) for logit in row[0, SAMPLED_LOGITS].tolist()] for row in answer.logits],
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
    cases |= {f"{name}_question": question_case(*json.loads(json.dumps(case))) for name, case in QUESTIONS.items()}
    lines = [f'"{name}":{json.dumps(case, separators=(",", ":"))}' for name, case in cases.items()]
    (HERE / "vision.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
