"""The requests of long runs, against each vendor's own types."""

import base64
import dataclasses
import itertools
import json

import formats
import pytest
from formats import THOUGHT, Turn, within

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
SCHEMA = {"type": "object", "properties": {"files": {"type": "integer", "minimum": 0}}, "required": ["files"]}
ANSWER = '{"files": 8}'


MODELS = {
    "anthropic:claude-sonnet-5-6": formats.anthropic,
    "anthropic:claude-haiku-4-5": formats.anthropic,
    "openai:gpt-6.2-sol": formats.responses,
    "google:gemini-3.8-flash": formats.gemini,
    "bedrock:us.anthropic.claude-sonnet-5-6": formats.converse,
    "mistral:mistral-medium-latest": formats.mistral,
    "azure:deployment": formats.responses,
    "vertex:claude-sonnet-5-6": formats.anthropic,
    "openai-chat:gpt-6.1-terra": formats.openai_chat,
    "bedrock:us.meta.llama4-scout-17b-instruct-v1:0": formats.converse,
    "ollama:qwen3-vl:32b": formats.ollama_chat,
    "chatgpt:gpt-6.1-terra": formats.responses,
    "google:gemini-2.5-pro": formats.gemini,
    "openrouter:google/gemini-3.5-flash": formats.openrouter,
    "bedrock:amazon.nova-2-lite-v1:0": formats.converse,
    "groq:meta-llama/llama-4-scout-17b-16e-instruct": formats.groq,
    "together:some/model": formats.together,
    "vertex:gemini-3.5-flash": formats.gemini,
    "cerebras:some-model": formats.cerebras,
    "fireworks:some-model": formats.fireworks,
}
VARIABLES = {
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    "azure": ("AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_API_KEY"),
    "bedrock": ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEARER_TOKEN_BEDROCK"),
    "chatgpt": ("CHATGPT_BASE_URL", "CHATGPT_ACCESS_TOKEN"),
    "google": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
    "ollama": ("OLLAMA_HOST", "OLLAMA_API_KEY"),
    "openai-chat": ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "vertex": ("GOOGLE_VERTEX_BASE_URL", "GOOGLE_VERTEX_API_KEY"),
}
ids = itertools.count()


def reads(*paths):
    return Turn("Reading.", [(next(ids), "read_file", {"path": path}) for path in paths])


def serve(desk, model, turns):
    """Plays `turns`. A request with no tools is one for a summary."""
    turns = iter(turns)

    def respond(request):
        is_a_step = b"read_file" in json.dumps(request.json.get("tools") or request.json.get("toolConfig")).encode()
        return MODELS[model](request, next(turns) if is_a_step else Turn("Some files were read."))

    server, provider = desk.serve(respond), model.split(":")[0]
    address, key = VARIABLES.get(provider, (f"{provider.upper()}_BASE_URL", f"{provider.upper()}_API_KEY"))
    desk.env |= {address: server.url, key: "key-of-the-test", "GOOGLE_CLOUD_PROJECT": "project"}
    (desk.work / "dot.png").write_bytes(base64.b64decode(PNG))
    return server


@pytest.mark.parametrize("model", MODELS)
def test_a_long_run_with_images_parallel_calls_reasoning_and_masked_results(desk, model):
    for n in range(8):
        (desk.work / f"{n}.txt").write_text(f"line of file {n}, with some more words\n" * 300)
    (desk.root / "schema.json").write_text(json.dumps(SCHEMA))
    steps = [reads("dot.png", "absent.txt", "0.txt"), *(reads(f"{n}.txt") for n in range(1, 8)), Turn(ANSWER)]
    server = serve(desk, model, steps)
    options = ["--context-window=24000", "--effort=high", "--output-schema=../schema.json"]
    # This version of Anthropic's API has no temperature.
    options += [] if MODELS[model] is formats.anthropic else ["--temperature=1"]
    ran = desk.run("run", "--json", "--model", model, "--attach=dot.png", *options, "Read them all.")
    events = [json.loads(line) for line in ran.stdout.splitlines()]
    assert json.loads(events[-1]["text"]) == json.loads(ANSWER)
    assert "model_failed" not in [event["type"] for event in events]
    assert server.requests[-1].body.count(b"line of file 0") < 50, "the old results should have been masked"
    second = [request for request in server.requests if request.path != "/api/show"][1].body.decode()
    assert second.count(PNG) == 2
    # Gemini's reasoning goes back as a signature alone, OpenAI's Chat Completions has none, and Groq refuses it.
    assert (THOUGHT in second) != (MODELS[model] in (formats.gemini, formats.openai_chat, formats.groq))


@pytest.mark.parametrize("model", MODELS)
def test_a_summary_is_asked_for_and_followed(desk, model):
    chatter = [dataclasses.replace(reads("dot.png" if n == 0 else f"{n}.txt"), text="word " * 2000) for n in range(12)]
    server = serve(desk, model, [*chatter, Turn("Done.")])
    desk.run("run", "--model", model, "--context-window=24000", "Talk.")
    assert "Some files were read." in server.requests[-1].body.decode()


def test_one_run_goes_through_every_vendor_twice(desk):
    for place, model in enumerate([*MODELS, *reversed(MODELS)]):
        server = serve(
            desk, model, [reads("dot.png" if place < 2 else "absent.txt", "other.txt"), Turn(f"Turn {place}.")]
        )
        start = ["resume", "tour"] if place else ["run", "--id=tour"]
        ran = desk.run(*start, "Go on.", "--model", model, "--effort=low", "--context-window=200000")
        assert ran.stdout.strip() == f"Turn {place}." and "!" not in ran.stderr
        assert all(f"Turn {earlier}." in server.requests[-1].body.decode() for earlier in range(place))


@pytest.mark.parametrize("model", MODELS)
def test_the_checks_notice_a_field_that_the_vendor_lacks(desk, model):
    server = serve(desk, model, [reads("absent.txt"), Turn("Done.")])
    desk.run("run", "--model", model, "Go.")
    body = (request := server.requests[-1]).json
    conversation = body.get("messages") or body.get("input") or body["contents"]
    next(part for part in within(conversation[-2]))["made_up"] = True
    with pytest.raises((AssertionError, ValueError)):
        MODELS[model](dataclasses.replace(request, body=json.dumps(body).encode()), Turn("Done."))
