"""Compare the engine's tokens and logits with those of llama.cpp, on the same GGUF files.

Run it from the root of the checkout, with gguf and safetensors installed, and with llama-server
and llama-quantize on the PATH:

    cargo build --example logits
    python crates/loopwright-local/reference/against_llama.py [MODEL.gguf]

Without a file, it makes small random models of each family, which llama.cpp quantises in each way.
It exits with 1 if anything differs by more than rounding explains.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from llama import Server
from random_model import FAMILIES, Model, learn_merges

SYSTEM = "You help with files and shells. Answer briefly."
QUESTION = """I'LL say it's 1234567 files, in 2024-01-31's  list (3.14159, x86_64):

    for path in sorted(paths):\r
\t\tprint(f"{path!r:>12}  →  100000")   \n\n
How do I count their lines? 然后用中文再说一遍。 Café, naïve, Ελληνικά, 🙂🙂 and ١٢٣٤."""
ANSWER = "You can combine `find` with `wc`: it counts the lines of each file, then their total."
KINDS = ["BF16", "F16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_1", "Q5_0", "Q4_K_M", "Q4_1", "Q4_0", "Q3_K_M", "Q2_K"]

FLAGS = ["--threads=1", "--jinja", "--reasoning=off", "--flash-attn=off", "--cache-type-k=f32", "--cache-type-v=f32"]

# The limits of the error, as a share of the logits' spread. With floats, only our KV cache rounds.
# Otherwise both sides also round what the weights are multiplied by, each in its own way.
FLOAT_LIMIT = 0.002
QUANTISED_LIMIT = 0.06


def run_engine(model: Path, answer: list[int], precision: str) -> tuple[list[int], Any]:
    """Return the engine's prompt, and its logits before each token of the answer."""
    request = {"model": str(model), "precision": precision, "answer": answer}
    request |= {"system": SYSTEM, "question": QUESTION, "tools": []}
    program = "target/debug/examples/logits"
    prompt, floats = subprocess.check_output(program, input=json.dumps(request).encode()).split(b"\n", 1)
    return json.loads(prompt), np.frombuffer(floats, np.float32).reshape(len(answer), -1)


def difference(server: Server, prompt: list[int], answer: list[int], ours: Any) -> tuple[float, int]:
    """Return the error over llama.cpp's likeliest tokens, and how often both like the same one best."""
    errors, spreads, same = [], [], 0
    for place, logits in enumerate(ours):
        reply = server.complete(prompt + answer[:place], 1, n_probs=500, grammar="root ::= [a-z]")
        top = reply["completion_probabilities"][0]["top_logprobs"]
        theirs = np.array([token["logprob"] for token in top])
        errors.append(np.std(logits[[token["id"] for token in top]] - theirs))
        spreads.append(np.std(logits))
        same += logits.argmax() == top[0]["id"]
    return float(np.mean(errors) / np.mean(spreads)), same


def compare(file: Path, folder: Path | None = None) -> bool:
    """`folder` has the same weights in the format of transformers."""
    is_float = file.stem.endswith("F32")
    agrees = True
    with Server(str(file), *FLAGS, window=1024) as server:
        answer = server.post("tokenize", content=ANSWER)["tokens"][:20]
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
        text = server.post("apply-template", messages=messages)["prompt"]
        for model in filter(None, [file, folder]):
            prompt, logits = run_engine(model, answer, "full")
            if model == file and prompt != server.post("tokenize", content=text, add_special=True)["tokens"]:
                print(f"{file.name}: the prompts differ; llama.cpp has {text!r}")
                agrees = False
            error, same = difference(server, prompt, answer, logits)
            print(f"{model.name}: error {error:.2%}, same top token at {same} of {len(answer)}")
            agrees &= error < (FLOAT_LIMIT if is_float else QUANTISED_LIMIT)
    return agrees


def compare_random_models(scratch: Path) -> Iterator[bool]:
    tokens, merges = learn_merges((SYSTEM + QUESTION + ANSWER) * 2)
    for family in FAMILIES:
        name = f"{family.name}-{family.words}"
        model, file = Model(family, tokens, merges), scratch / f"{name}-F32.gguf"
        model.write_gguf(file)
        # Only the GGUF file of Llama 3 has its rotations slowed.
        folder = None if family.words == "llama-bpe" else scratch / f"{name}-safetensors"
        if folder:
            model.write_folder(folder)
        yield compare(file, folder)
        for kind in KINDS if family.name == "qwen3" else ["Q4_K_M"]:
            quantised = scratch / f"{name}-{kind}.gguf"
            subprocess.run(["llama-quantize", file, quantised, kind, "1"], check=True, capture_output=True)
            yield compare(quantised)


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare the engine with llama.cpp.")
    parser.add_argument("model", nargs="?", type=Path, help="a GGUF file")
    file = parser.parse_args().model
    if file:
        return int(not compare(file))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HF_ASSETS_CACHE"] = scratch
        return int(not all(list(compare_random_models(Path(scratch)))))


if __name__ == "__main__":
    sys.exit(main())
