#!/usr/bin/env python3
"""Writes this folder's JSON files: three small tokenizers, and what Hugging Face's libraries give for the tests.

Needs torch, transformers and tokenizers. The tests themselves need none of them.
"""

import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STRING_COUNT = 3000
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
FRAGMENTS = [
    *[" ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", " \n ", "\u00a0", "\u3000", "\u2028", "\u180e", "\u200b", "\x85"],
    *["the", " the", "The", " keeper", "lighthouse", " zyzzyva", "eeee", "I'm", "DON'T", "we'll", "'s", "HTMLParser"],
    *["1", "42", "1234567", "3.14", "1,000", "½", "²", "٣٤", "Ⅷ", ".", "...", "?!", "—", "“", "$", "#", "/", "_"],
    *["def f(x):", "    return x**2", "if (a != b) {", "}\n", "std::vector<int>", "</div>", "a+=1;", '"\\n"', "->"],
    *["https://example.com/a?b=c", "é", "e\u0301", "naïve", "ß", "İ", "ſ", "привет", " Ελλάδα", "مرحبا", "שלום"],
    *[
        "नमस्ते",
        "ไทย",
        "你好",
        "世界。",
        "日本語の",
        "カタカナ",
        "한국어",
        "，",
        "𠀋",
        "😀",
        " 🦙",
        "👩‍👩‍👧",
        "🇳🇱",
        "❤️",
        "👍🏽",
    ],
    *["\x00", "\x04", "\x1c", "\x7f", "\ufeff", "\ufffd", "▁", "Ġ", "<0x0A>", "<", "<|", "|>"],
    *["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "</s>", "<think>", "<sep>"],
]


def derive_key(key: int, index: int) -> int:
    """As in common/system/random.h."""
    mask = 2**64 - 1
    bits = (key + (index + 1) * 0x9E3779B97F4A7C15) & mask
    bits = ((bits ^ bits >> 30) * 0xBF58476D1CE4E5B9) & mask
    bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & mask
    return bits ^ bits >> 31


def varied_strings() -> list[str]:
    keys = [derive_key(0, index) for index in range(STRING_COUNT)]
    return ["".join(FRAGMENTS[derive_key(key, part) % len(FRAGMENTS)] for part in range(key % 12 + 1)) for key in keys]


def checksums(tokenizer: Tokenizer) -> str:
    result = bytearray()
    for text in varied_strings():
        checksum = 0
        for token in tokenizer.encode(text).ids:
            checksum = derive_key(checksum, token)
        result.append(checksum % 256)
    return result.hex()


def train(tokenizer: Tokenizer, alphabet: list[str], more_tokens: list[str], specials: list[str]) -> Tokenizer:
    """`more_tokens` join the vocabulary without merges. The first special token begins every text."""
    corpus = [(HERE / "passage.txt").read_text()] * 20 + varied_strings()[:150]
    limit = len(alphabet) or 90
    trainer = trainers.BpeTrainer(vocab_size=limit + 350, initial_alphabet=alphabet, limit_alphabet=limit)
    tokenizer.train_from_iterator(corpus, trainer)
    description = json.loads(tokenizer.to_str())
    vocabulary = description["model"]["vocab"]
    for token in more_tokens:
        vocabulary.setdefault(token, len(vocabulary))
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens(specials)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    tokenizer.add_tokens([AddedToken("<sep>", lstrip=True, rstrip=True, normalized=False)])
    begin = (specials[0], tokenizer.token_to_id(specials[0]))
    tokenizer.post_processor = processors.TemplateProcessing(single=f"{specials[0]} $A", special_tokens=[begin])
    return tokenizer


def small_tokenizers() -> dict[str, Tokenizer]:
    """Each is set up as its namesake is."""
    llama3 = Tokenizer(models.BPE(ignore_merges=True))
    llama3.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    more_tokens = ["Ġzyzzyva", "ĊĊ"]
    llama3 = train(llama3, pre_tokenizers.ByteLevel.alphabet(), more_tokens, ["<|begin_of_text|>", "<|eot_id|>"])

    llama2 = Tokenizer(models.BPE(byte_fallback=True))
    llama2.pre_tokenizer = pre_tokenizers.Metaspace()
    llama2 = train(llama2, [], [f"<0x{byte:02X}>" for byte in range(256)], ["<s>", "</s>"])
    mistral = Tokenizer.from_str(llama2.to_str())
    mistral.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    llama2.pre_tokenizer = None
    llama2.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return {"llama3": llama3, "llama2": llama2, "mistral": mistral}


def logit_samples(tokens: list[int]) -> list[dict[str, Any]]:
    """The best tokens and an even spread of the others, at some positions of the passage."""
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    with torch.no_grad():
        logits = model(torch.tensor([tokens])).logits[0]
    samples = []
    for position in [0, 1, 2, 40, 41, 300, len(tokens) - 1]:
        chosen = logits[position].topk(8).indices.tolist() + list(range(position, logits.shape[1], 2000))
        values = [round(value, 4) for value in logits[position][chosen].tolist()]
        samples.append({"position": position, "tokens": chosen, "values": values})
    return samples


def llama3_rope() -> dict[str, Any]:
    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    scaling["original_max_position_embeddings"] = 8192
    parameters = {**scaling, "rope_theta": 500000.0}
    config = LlamaConfig(head_dim=32, max_position_embeddings=131072, rope_parameters=parameters)
    return {"scaling": scaling, "frequencies": LlamaRotaryEmbedding(config).inv_freq.tolist()}


def main() -> None:
    tokenizers = small_tokenizers()
    for name, tokenizer in tokenizers.items():
        (HERE / f"{name}.json").write_text(tokenizer.to_str() + "\n")
    tokenizers["model"] = Tokenizer.from_pretrained(MODEL)
    expected = {
        "model": MODEL,
        "fragments": FRAGMENTS,
        "token_checksums": {name: checksums(tokenizer) for name, tokenizer in tokenizers.items()},
        "logits": logit_samples(tokenizers["model"].encode((HERE / "passage.txt").read_text()).ids),
        "llama3_rope": llama3_rope(),
    }
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items()]
    (HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
