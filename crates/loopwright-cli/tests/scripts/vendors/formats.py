"""Each vendor's side: it checks a request against its own SDK, and streams a reply that its SDK can read."""

import base64
import hashlib
import json
import struct
import warnings
import zlib
from dataclasses import dataclass, field
from urllib.parse import unquote

import botocore.eventstream
import botocore.session
import ollama
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from cerebras.cloud.sdk.types.chat.completion_create_params import CompletionCreateParams as CerebrasParams
from conformance import fits_model, fits_shape, fits_type
from fireworks.types.chat.completion_create_params import CompletionCreateParamsStreaming as FireworksParams
from google.genai import types as genai
from groq.types.chat.completion_create_params import CompletionCreateParams as GroqParams
from mistralai.client.models import ChatCompletionStreamRequest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from openrouter.components import ChatRequest
from together.types.chat.completion_create_params import CompletionCreateParamsStreaming as TogetherParams

CONVERSE = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("ConverseStream")
THOUGHT = "Let me see."


@dataclass
class Turn:
    """What the model says. Each call is an id, a name and arguments."""

    text: str = ""
    calls: list = field(default_factory=list)


def within(value):
    """Every object inside a JSON value."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from within(inner)


def signature(*covered):
    """Claude's covers all that came before it. Marks for the cache are no part of that."""
    text = json.dumps(covered).replace(', {"cachePoint": {"type": "default"}}', "")
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def sse(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def answered(pairs):
    """`pairs` has the ids that each message calls, and those that it answers."""
    waiting = []
    for calls, results in pairs:
        assert results == waiting[: len(results)] and (results or not waiting), (waiting, results)
        waiting = waiting[len(results) :] + calls
    assert not waiting


def anthropic(request, turn):
    body = request.json
    if ":streamRawPredict" in request.path:
        assert "model" not in body and body.pop("anthropic_version")
        body["model"] = request.path.split("/")[-1].split(":")[0]
    fits_type(body, MessageCreateParamsStreaming)
    messages, head = body["messages"], [body.get("system"), body.get("tools")]
    ids = lambda message, name: [block[name] for block in message["content"] if name in block]
    answered((ids(message, "id"), ids(message, "tool_use_id")) for message in messages)
    for place, message in enumerate(messages):
        assert message["role"] == ["user", "assistant"][place % 2]
        assert all(found == signature(head, messages[:place]) for found in ids(message, "signature"))
    blocks = [{"type": "thinking", "thinking": THOUGHT, "signature": signature(head, messages)}]
    blocks += [{"type": "text", "text": turn.text}]
    blocks += [
        {"type": "tool_use", "id": f"toolu_{id}", "name": name, "input": input} for id, name, input in turn.calls
    ]
    usage = {"input_tokens": len(request.body) // 4, "output_tokens": 9}
    starts = [{"type": "content_block_start", "index": n, "content_block": block} for n, block in enumerate(blocks)]
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
    return sse([*starts, end, {"type": "message_stop"}])


def responses(request, turn):
    body = request.json
    for item in body["input"]:
        # The SDK has no type for another model's words, which have neither an id nor a status.
        if item.get("role") == "assistant":
            item.update({"id": "msg_0", "status": "completed"} | item)
    fits_type(body, ResponseCreateParamsStreaming)
    ids = lambda kind: [item["call_id"] for item in body["input"] if item.get("type") == kind]
    assert ids("function_call") == ids("function_call_output")
    assert all(item.get("encrypted_content", body["model"]) == body["model"] for item in body["input"])
    summary = [{"type": "summary_text", "text": THOUGHT}]
    output = [{"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": body["model"]}]
    content = [{"type": "output_text", "text": turn.text, "annotations": []}]
    output += [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}]
    for id, name, input in turn.calls:
        call = {"call_id": f"call_{id}", "name": name, "arguments": json.dumps(input)}
        output += [{"type": "function_call", "id": f"fc_{id}", "status": "completed", **call}]
    usage = {"input_tokens": len(request.body) // 4, "output_tokens": 9}
    return sse([{"type": "response.completed", "response": {"output": output, "usage": usage}}])


def chat(check, thinking):
    def reply(request, turn):
        check(body := request.json)
        calls = lambda message: [call["id"] for call in message.get("tool_calls", [])]
        answered((calls(one), [one["tool_call_id"]] if one["role"] == "tool" else []) for one in body["messages"])
        wire = [
            {"index": n, "id": f"c{id:0>8}", "function": {"name": name, "arguments": json.dumps(input)}}
            for n, (id, name, input) in enumerate(turn.calls)
        ]
        choices = [{"delta": thinking}, {"delta": {"content": turn.text, "tool_calls": wire}, "finish_reason": "stop"}]
        usage = {"prompt_tokens": len(request.body) // 4, "completion_tokens": 9}
        return sse({"choices": [choice], "usage": usage} for choice in choices) + b"data: [DONE]\n\n"

    return reply


def check_mistral(body):
    fits_model(body, ChatCompletionStreamRequest)
    assert all(len(one["tool_call_id"]) == 9 for one in body["messages"] if one["role"] == "tool")


def check_but_for_stream_options(kind):
    """For an SDK that has no argument for that field. If its server refuses it, it is left out."""
    return lambda body: fits_type({name: value for name, value in body.items() if name != "stream_options"}, kind)


def check_together(body):
    # Its SDK has one type for a call in a reply and in a request, and so demands an index, which OpenAI's clients omit.
    for message in body["messages"]:
        for index, call in enumerate(message.get("tool_calls", [])):
            call["index"] = index
    check_but_for_stream_options(TogetherParams)(body)


DETAILS = [{"type": "reasoning.text", "text": THOUGHT, "signature": "signed", "index": 0}]
openai_chat = chat(lambda body: fits_type(body, CompletionCreateParamsStreaming), {})
groq = chat(check_but_for_stream_options(GroqParams), {"reasoning": THOUGHT})
together = chat(check_together, {"reasoning": THOUGHT})
cerebras = chat(lambda body: fits_type(body, CerebrasParams), {"reasoning": THOUGHT})
fireworks = chat(check_but_for_stream_options(FireworksParams), {"reasoning_content": THOUGHT})
mistral = chat(check_mistral, {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}]})
openrouter = chat(lambda body: fits_model(body, ChatRequest), {"reasoning": THOUGHT, "reasoning_details": DETAILS})


def ollama_chat(request, turn):
    if request.path == "/api/show":
        return {"capabilities": ["completion", "tools", "thinking", "vision"]}
    body = request.json
    # The server's own types, in Go, have the fields that its Python client lacks.
    for message in body.pop("messages"):
        assert all(ollama.Image(value=image).model_dump() == image for image in message.pop("images", []))
        fits_model(message, ollama.Message, beyond=["id", "tool_call_id"])
    fits_model(body, ollama._types.ChatRequest, beyond=["truncate", "shift", "parameters"])
    calls = [{"function": {"name": name, "arguments": input}} for _, name, input in turn.calls]
    message = {"role": "assistant", "thinking": THOUGHT, "content": turn.text, "tool_calls": calls}
    line = {"message": message, "done": True, "prompt_eval_count": len(request.body) // 4, "eval_count": 9}
    return ollama.ChatResponse(**line).model_dump(exclude_none=True)


class GenerateContentRequest(genai._common.BaseModel):
    contents: list[genai.Content]
    system_instruction: genai.Content | None = None
    tools: list[genai.Tool] | None = None
    generation_config: genai.GenerationConfig | None = None


def gemini(request, turn):
    assert request.path.endswith(":streamGenerateContent") and request.query == {"alt": "sse"}
    # The SDK only warns of a value that an enumeration lacks.
    with warnings.catch_warnings(action="error"):
        contents = GenerateContentRequest.model_validate_json(request.body).contents
    ids = lambda content, kind: [getattr(part, kind).id for part in content.parts if getattr(part, kind)]
    answered((ids(content, "function_call"), ids(content, "function_response")) for content in contents)
    own = base64.b64encode(request.path.encode()).decode()
    for content in request.json["contents"]:
        calls = [part for part in content["parts"] if "functionCall" in part]
        assert not calls or calls[0]["thoughtSignature"] in (own, "skip_thought_signature_validator")
        assert len({"functionResponse" in part for part in content["parts"]}) == 1
    parts = [{"text": THOUGHT, "thought": True}, {"text": turn.text}]
    parts += [{"functionCall": {"name": name, "args": input}} for _, name, input in turn.calls]
    parts[min(2, len(parts) - 1)]["thoughtSignature"] = own
    events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    events[-1]["usageMetadata"] = {"promptTokenCount": len(request.body) // 4, "candidatesTokenCount": 9}
    for event in events:
        genai.GenerateContentResponse.model_validate_json(json.dumps(event))
    return sse(events)


def frame(kind, payload):
    pairs = [(b":message-type", b"event"), (b":event-type", kind.encode()), (b":content-type", b"application/json")]
    headers = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(text)) + text for name, text in pairs)
    rest = headers + json.dumps(payload).encode()
    checked = lambda content: content + struct.pack(">I", zlib.crc32(content))
    framed = checked(checked(struct.pack(">II", len(rest) + 16, len(headers))) + rest)
    (reader := botocore.eventstream.EventStreamBuffer()).add_data(framed)
    fits_shape({kind: json.loads(reader.next().payload)}, CONVERSE.output_shape.members["stream"], "reply")
    return framed


def converse(request, turn):
    _, _, model, operation = request.path.split("/")
    assert CONVERSE.http["requestUri"].endswith(operation)
    fits_shape(body := request.json | {"modelId": unquote(model)}, CONVERSE.input_shape)
    messages, head = body["messages"], [body.get("system"), body.get("toolConfig")]
    ids = lambda message, kind: [block[kind]["toolUseId"] for block in message["content"] if kind in block]
    answered((ids(message, "toolUse"), ids(message, "toolResult")) for message in messages)
    assert "toolConfig" in body or not any("toolUse" in block for block in within(messages))
    assert sum("cachePoint" in block for block in within(body)) <= 4
    for place, message in enumerate(messages):
        assert message["role"] == ["user", "assistant"][place % 2]
        found = [block["signature"] for block in within(message) if "signature" in block]
        assert all(one == signature(head, messages[:place]) for one in found)
    delta = lambda index, delta: frame("contentBlockDelta", {"contentBlockIndex": index, "delta": delta})
    frames = [frame("messageStart", {"role": "assistant"}), delta(0, {"reasoningContent": {"text": THOUGHT}})]
    frames += [delta(0, {"reasoningContent": {"signature": signature(head, messages)}}), delta(1, {"text": turn.text})]
    for index, (id, name, input) in enumerate(turn.calls, 2):
        start = {"toolUse": {"toolUseId": f"tooluse.{id}", "name": name}}
        frames += [frame("contentBlockStart", {"contentBlockIndex": index, "start": start})]
        frames += [delta(index, {"toolUse": {"input": letter}}) for letter in json.dumps(input)]
    usage = {"inputTokens": len(request.body) // 4, "outputTokens": 9, "totalTokens": len(request.body) // 4 + 9}
    frames += [frame("messageStop", {"stopReason": "end_turn"})]
    return b"".join([*frames, frame("metadata", {"usage": usage, "metrics": {"latencyMs": 1}})])
