"""Writes models.tsv from two MIT-licensed data sets.

    pip install genai-prices
    python generate.py PATH/TO/models.dev

genai-prices is the fresher, and gives prices and windows. models.dev gives reply caps, effort levels, and
whether a model takes images.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from genai_prices.data import providers

Table = dict[str, Any]

# Ours, then its name in genai-prices and in models.dev.
PROVIDERS = [
    ("anthropic", "anthropic", "anthropic"),
    ("bedrock", "aws", "amazon-bedrock"),
    ("cerebras", "cerebras", "cerebras"),
    ("dashscope", "", "alibaba"),
    ("deepseek", "deepseek", "deepseek"),
    ("fireworks", "fireworks", "fireworks-ai"),
    ("gemini", "google", "google"),
    ("groq", "groq", "groq"),
    ("huggingface", "", "huggingface"),
    ("minimax", "minimax", "minimax"),
    ("mistral", "mistral", "mistral"),
    ("moonshot", "moonshotai", "moonshotai"),
    ("openai", "openai", "openai"),
    ("openrouter", "openrouter", "openrouter"),
    ("together", "together", "togetherai"),
    ("vercel", "", "vercel"),
    ("vertex", "google", "google-vertex"),
    ("xai", "x-ai", "xai"),
    ("zai", "zai", "zai"),
]
LEVELS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ALWAYS_ON = "low,medium,high,xhigh,max"

# What models.dev lacks of the newest families. It fills only what is unknown.
RECENT: list[tuple[str, Table]] = [
    (r"claude-(sonnet|opus|haiku|fable)-5", {"max_output": 128_000, "efforts": ALWAYS_ON}),
    (r"gpt-6", {"max_output": 128_000}),
    (r"gpt-6[\d.]*-astra|gpt-6\.\d-sol", {"efforts": ALWAYS_ON}),
    (r"gpt-6", {"efforts": "none," + ALWAYS_ON}),
    (r"kimi-k3", {"efforts": "low,high,max"}),
    (r"gemini-(3\.[5-9]-flash(-lite)?|4-(?!live)\w+)$", {"max_output": 65_536}),
]
# The most images in one request, where the host states one. A refusal teaches a lower one.
MAX_IMAGES = {"anthropic": 100, "bedrock": 20, "groq": 5, "mistral": 8, "openai": 1500}
ONLY_PNG_AND_JPEG = r"gemini-|grok-"
# The models whose vendor holds an answer to a schema, and lets them call tools meanwhile.
TAKES_A_SCHEMA = r"claude-(sonnet|opus|haiku|fable)-(4-[5-9]|[5-9])|gemini-[3-9]|grok-[4-9]"
# Bedrock serves Claude through a profile for each of these areas.
AREAS = ["global", "us", "eu"]
# Of the window that OpenAI states for these, 128,000 tokens are for the reply alone.
SPLIT_WINDOWS = {1_050_000: 922_000, 400_000: 272_000}


@dataclass(frozen=True)
class Row:
    """The columns that follow the provider and the name. Prices are in dollars for a million tokens."""

    window: int | None = None
    max_output: int | None = None
    efforts: str | None = None
    max_images: int | None = None
    traits: str | None = None
    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    long_over: int | None = None
    long_input: float | None = None
    long_output: float | None = None


def with_prices(row: Row, usual: Table, over: int | None, long: Table) -> Row:
    def factor(kind: str) -> float | None:
        return round(long[kind] / usual[kind], 4) if over and usual.get(kind) and long.get(kind) else None

    prices = {kind: usual.get(kind) for kind in ("input", "output", "cache_read", "cache_write")}
    return replace(row, **prices, long_over=over, long_input=factor("input"), long_output=factor("output"))


def efforts(model: Table) -> str | None:
    if model.get("reasoning") is False:
        return "-"
    options = model.get("reasoning_options", [])
    stated = [level for option in options if option["type"] == "effort" for level in option["values"]]
    budget = ["budget" for option in options if option["type"] == "budget_tokens"]
    return ",".join([level for level in LEVELS if level in stated] + budget) or None


def from_models_dev(root: Path, provider: str) -> Iterator[tuple[str, Row]]:
    folder = root / "providers" / provider / "models"
    for path in sorted(path for path in folder.rglob("*.toml") if path.exists()):
        model = tomllib.loads(path.read_text())
        if "base_model" in model:
            base = tomllib.loads((root / "models" / f"{model['base_model']}.toml").read_text())
            model = base | model | {"limit": base.get("limit", {}) | model.get("limit", {})}
        if model.get("modalities", {}).get("output", ["text"]) != ["text"] or model.get("tool_call") is False:
            continue
        limit, cost = model.get("limit", {}), model.get("cost", {})
        tier: Table = next(iter(cost.get("tiers", [])), {})
        max_images = None if "image" in model.get("modalities", {}).get("input", ["image"]) else 0
        row = Row(limit.get("input") or limit.get("context"), limit.get("output"), efforts(model), max_images)
        name = str(path.relative_to(folder)).removesuffix(".toml").split("@")[0]
        # Such a name moves on to models that do reason, and see.
        row = replace(row, efforts=None, max_images=None) if name.endswith("latest") else row
        yield name, with_prices(row, cost, tier.get("tier", {}).get("size"), tier)


def repriced(row: Row, model: Any) -> Row:
    """Where the price varies by the hour, the dearest is taken, so that a limit on cost holds."""
    hours = [datetime.now(UTC) + timedelta(hours=hour) for hour in range(7 * 24)]
    usual: Table = {}
    long: Table = {}
    over = None
    for prices in map(model.get_prices, hours):
        for kind in ("input", "output", "cache_read", "cache_write"):
            price = getattr(prices, f"{kind}_mtok", None)
            for tier in getattr(price, "tiers", [])[:1]:
                over, long[kind] = tier.start, float(tier.price)
            if price is not None:
                usual[kind] = max(usual.get(kind, 0.0), float(getattr(price, "base", price)))
    row = replace(row, window=row.window or model.context_window)
    return with_prices(row, usual, over, long) if "input" in usual and "output" in usual else row


def exact_names(clause: Any) -> Iterator[str]:
    yield from filter(None, [getattr(clause, "equals", None)])
    for inner in getattr(clause, "or_", []):
        yield from exact_names(inner)


def rows(root: Path, ours: str, in_prices: str, in_models_dev: str) -> dict[str, Row]:
    found = {name.lower(): row for name, row in from_models_dev(root, in_models_dev)}
    for model in (model for provider in providers if provider.id == in_prices for model in provider.models):
        names = {model.id.lower(), *map(str.lower, exact_names(model.match))}
        if ours == "bedrock":
            bare = re.sub(r"^(regional|global)\.", "", model.id)
            names = {name for name in [bare, *(f"{area}.{bare}" for area in AREAS)] if model.match.is_match(name)}
            names = {name for name in names if "claude" in name or name == bare}
        for name in sorted(names | {name for name in found if model.match.is_match(name)}):
            alike = replace(found.get(model.id, Row()), max_images=None)
            if (row := repriced(found.get(name, alike), model)).input is not None:
                found[name] = row
    for name, row in found.items():
        for pattern, facts in RECENT:
            if ours in ("anthropic", "bedrock", "gemini", "moonshot", "openai", "vertex") and re.search(pattern, name):
                row = replace(row, **{fact: value for fact, value in facts.items() if getattr(row, fact) is None})
        traits = [
            trait for trait, names in [("png", ONLY_PNG_AND_JPEG), ("schema", TAKES_A_SCHEMA)] if re.search(names, name)
        ]
        row = replace(row, traits=",".join(traits), max_images=MAX_IMAGES.get(ours) if row.max_images is None else 0)
        found[name] = replace(row, window=SPLIT_WINDOWS.get(row.window or 0, row.window)) if ours == "openai" else row
    # That provider's prices also cover Claude on Vertex, which is not served at this address.
    if ours == "gemini":
        return {name: row for name, row in found.items() if name.startswith(("gemini", "gemma"))}
    # On Vertex, the makers' own rows serve for their models.
    return {name: row for name, row in found.items() if ours != "vertex" or "/" in name}


def cell(value: object) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def main() -> None:
    lines = [
        "# Made by generate.py from genai-prices (c) Pydantic Services Inc. and models.dev (c) models.dev, both MIT."
    ]
    for ours, *theirs in PROVIDERS:
        for name, row in sorted(rows(Path(sys.argv[1]), ours, *theirs).items()):
            lines.append("\t".join([ours, name, *map(cell, astuple(row))]).rstrip("\t"))
    Path(__file__).with_name("models.tsv").write_text("\n".join(sorted(lines)) + "\n")


if __name__ == "__main__":
    main()
