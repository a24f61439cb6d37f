"""Makes small models with random weights, in the GGUF format and in that of transformers."""

import json
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from safetensors.numpy import save_file

VOCABULARY, HIDDEN, INNER, LAYERS, HEADS, KV_HEADS = 512, 256, 512, 4, 4, 2
ROPE_BASE, EPSILON = 50_000.0, 1e-6
CONTROL, TAGS = ["<|im_start|>", "<|im_end|>"], ["<think>", "</think>"]
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ message.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n<think></think>"
)


@dataclass
class Family:
    name: str
    architecture: Any
    words: str
    """How llama.cpp names its way to cut text into words."""
    head_size: int
    is_tied: bool


FAMILIES = [
    Family("llama", gguf.MODEL_ARCH.LLAMA, "llama-bpe", 64, False),
    Family("llama", gguf.MODEL_ARCH.LLAMA, "smollm", 64, True),
    Family("smollm3", gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe", 64, True),
    # As in the small Qwen3 models, the heads together are wider than the hidden state.
    Family("qwen3", gguf.MODEL_ARCH.QWEN3, "qwen2", 128, True),
]


def learn_merges(text: str) -> tuple[list[str], list[tuple[str, str]]]:
    """Return tokens and merges. These ignore words, so that a wrong cut gives other tokens."""
    letters = gguf.vocab.bytes_to_unicode()
    tokens, merges = list(letters.values()), []
    pieces = [letters[byte] for byte in text.encode()]
    while len(tokens) < VOCABULARY - 16:
        pairs = Counter(pair for pair in pairwise(pieces) if "".join(pair) not in tokens)
        left, right = pairs.most_common(1)[0][0]
        merges.append((left, right))
        tokens.append(left + right)
        merged: list[str] = []
        for piece in pieces:
            if merged and (merged[-1], piece) == (left, right):
                merged[-1] += piece
            else:
                merged.append(piece)
        pieces = merged
    return tokens, merges


class Model:
    def __init__(self, family: Family, tokens: list[str], merges: list[tuple[str, str]]) -> None:
        self.family, self.tokens, self.merges = family, tokens, merges
        queries, keys = HEADS * family.head_size, KV_HEADS * family.head_size
        layer: dict[str, tuple[int, ...]] = {
            "input_layernorm": (HIDDEN,),
            "self_attn.q_proj": (queries, HIDDEN),
            "self_attn.k_proj": (keys, HIDDEN),
            "self_attn.v_proj": (keys, HIDDEN),
            "self_attn.o_proj": (HIDDEN, queries),
            "post_attention_layernorm": (HIDDEN,),
            "mlp.gate_proj": (INNER, HIDDEN),
            "mlp.up_proj": (INNER, HIDDEN),
            "mlp.down_proj": (HIDDEN, INNER),
        }
        if family.name == "qwen3":
            layer |= {f"self_attn.{part}_norm": (family.head_size,) for part in "qk"}
        shapes = {f"model.layers.{n}.{part}": layer[part] for n in range(LAYERS) for part in layer}
        shapes |= {"model.embed_tokens": (VOCABULARY, HIDDEN), "model.norm": (HIDDEN,)}
        if not family.is_tied:
            shapes["lm_head"] = (VOCABULARY, HIDDEN)
        random = np.random.default_rng(1)
        self.weights = {
            f"{name}.weight": (
                random.uniform(0.5, 1.5, shape) if len(shape) == 1 else random.normal(0, shape[1] ** -0.5, shape)
            ).astype(np.float32)
            for name, shape in shapes.items()
        }

    def write_gguf(self, path: Path) -> None:
        family = self.family
        out = gguf.GGUFWriter(path, family.name)
        out.add_block_count(LAYERS)
        out.add_context_length(4096)
        out.add_embedding_length(HIDDEN)
        out.add_feed_forward_length(INNER)
        out.add_head_count(HEADS)
        out.add_head_count_kv(KV_HEADS)
        out.add_key_length(family.head_size)
        out.add_value_length(family.head_size)
        out.add_layer_norm_rms_eps(EPSILON)
        out.add_rope_freq_base(ROPE_BASE)

        kind = gguf.TokenType
        vocabulary = dict.fromkeys(self.tokens, kind.NORMAL)
        vocabulary |= dict.fromkeys(CONTROL, kind.CONTROL) | dict.fromkeys(TAGS, kind.USER_DEFINED)
        vocabulary |= {f"[PAD{n}]": kind.UNUSED for n in range(len(vocabulary), VOCABULARY)}
        out.add_tokenizer_model("gpt2")
        out.add_tokenizer_pre(family.words)
        out.add_token_list(list(vocabulary))
        out.add_token_types(list(vocabulary.values()))
        out.add_token_merges([" ".join(pair) for pair in self.merges])
        out.add_bos_token_id(len(self.tokens))
        out.add_eos_token_id(len(self.tokens) + 1)
        out.add_chat_template(TEMPLATE)

        if family.words == "llama-bpe":
            divisors = np.linspace(1, 8, family.head_size // 2, dtype=np.float32)
            out.add_tensor("rope_freqs.weight", divisors)
        names = gguf.get_tensor_name_map(family.architecture, LAYERS)
        for name, weight in self.weights.items():
            if family.name != "qwen3" and ("q_proj" in name or "k_proj" in name):
                # For Llamas, llama.cpp's converter puts the rows that turn together side by side.
                halves = weight.reshape(-1, 2, family.head_size // 2, HIDDEN)
                weight = halves.swapaxes(1, 2).reshape(weight.shape)
            out.add_tensor(names[name.removesuffix(".weight")] + ".weight", weight)
        out.write_header_to_file()
        out.write_kv_data_to_file()
        out.write_tensors_to_file()
        out.close()

    def write_folder(self, folder: Path) -> None:
        """Its tokenizer does not cut words, so only its logits can be compared."""
        config = {
            "model_type": self.family.name,
            "vocab_size": VOCABULARY,
            "hidden_size": HIDDEN,
            "intermediate_size": INNER,
            "num_hidden_layers": LAYERS,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "head_dim": self.family.head_size,
            "max_position_embeddings": 4096,
            "rms_norm_eps": EPSILON,
            "rope_theta": ROPE_BASE,
            "tie_word_embeddings": self.family.is_tied,
        }
        off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        added = enumerate(CONTROL + TAGS, len(self.tokens))
        in_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
        vocabulary = {token: n for n, token in enumerate(self.tokens)}
        tokenizer = {
            "added_tokens": [{"id": n, "content": t, "special": t in CONTROL} | off for n, t in added],
            "pre_tokenizer": in_bytes,
            "decoder": in_bytes,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": self.merges},
        }
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
        save_file(self.weights, folder / "model.safetensors")
