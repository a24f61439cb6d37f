"""Compare the engine's prompt and logits with those of transformers.

Run it from the root of the checkout, with torch and transformers installed:

    python crates/loopwright-local/reference/compare.py MODEL full auto

It exits with 1 if the prompts differ, or if the unquantised logits do.
"""

import argparse
import json
import subprocess
import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

SYSTEM = "You help with files and shells. Answer briefly."
QUESTION = "How do I count the lines of every Python file here? Then say it in Chinese."
ANSWER = """You can combine `find` with `wc`:

```bash
find . -name "*.py" -print0 | xargs -0 wc -l
```

This prints the number of lines in each file, followed by the total. The `-print0` and \
`-0` options keep file names with spaces intact.

这条命令会显示每个文件的行数，最后给出总数。"""
TOOL = {
    "name": "bash",
    "description": "Runs a command in the user's shell.",
    "parameters": {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "additionalProperties": False,
    },
}
# The engine's KV cache is bf16, so even its unquantised logits are not exact.
MAX_UNQUANTISED_KL = 1e-3


def run_engine(request: dict[str, Any]) -> tuple[list[int], torch.Tensor]:
    """Return the engine's prompt, and its logits before each token of the answer."""
    command = ["cargo", "run", "-q", "--release", "-p", "loopwright-local", "--example", "logits"]
    output = subprocess.check_output(command, input=json.dumps(request).encode())
    prompt, _, floats = output.partition(b"\n")
    logits = torch.frombuffer(bytearray(floats), dtype=torch.float32)
    return json.loads(prompt), logits.reshape(len(request["answer"]), -1)


def run_reference(name: str, prompt: list[int], answer: list[int]) -> torch.Tensor:
    """Return the same logits from transformers, in 32-bit floats."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.inference_mode():
        logits: torch.Tensor = model(torch.tensor([prompt + answer])).logits
    return logits[0, len(prompt) - 1 : -1]


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare the engine with transformers.")
    parser.add_argument("model", help="a hub repository or a folder")
    parser.add_argument("precision", nargs="+", choices=["auto", "four", "eight", "full"])
    arguments = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(arguments.model)
    tools = [TOOL] if "xml_tools" in tokenizer.chat_template else []
    text = tokenizer.apply_chat_template(
        [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}],
        xml_tools=tools,
        enable_thinking=False,
        add_generation_prompt=True,
        tokenize=False,
    )
    prompt = tokenizer.encode(text, add_special_tokens=False)
    answer = tokenizer.encode(ANSWER, add_special_tokens=False)
    request = {
        "model": arguments.model,
        "system": SYSTEM,
        "tools": tools,
        "question": QUESTION,
        "answer": answer,
    }

    # One model at a time, as two unquantised ones may not fit in memory.
    results = {}
    for precision in arguments.precision:
        ours, results[precision] = run_engine(request | {"precision": precision})
        if ours != prompt:
            print(f"the prompts differ:\n{tokenizer.decode(ours)!r}\n{text!r}")
            return 1
    expected = run_reference(arguments.model, prompt, answer).log_softmax(-1)

    print(f"the prompts agree ({len(prompt)} tokens)")
    failed = False
    for precision, logits in results.items():
        kl = (expected.exp() * (expected - logits.log_softmax(-1))).sum(-1).mean().item()
        same = (logits.argmax(-1) == expected.argmax(-1)).sum().item()
        print(f"{precision}: same top token at {same} of {len(answer)}, mean KL {kl:.2g}")
        failed |= precision == "full" and not kl < MAX_UNQUANTISED_KL
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
