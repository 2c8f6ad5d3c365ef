"""Checks Responses and Messages, on a tmbench engine that serves SmolLM2-135M-Instruct, with the official clients.

Both clients are told to validate every reply and event against their types, which they otherwise do not.

usage: agent_clients.py URL KEY
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import anthropic
import openai

SYSTEM = "You answer questions about geography, in one short sentence, and you add nothing that was not asked for."
QUESTION: Any = {"role": "user", "content": "What is the capital of France?"}
FOLLOW_UP: Any = {"role": "user", "content": "And of Spain?"}
# This model was not trained to call tools, but it repeats a call that it is shown.
CALL: Any = {
    "role": "user",
    "content": 'Reply with exactly this and nothing else: {"name": "f", "parameters": {"a": 1}}',
}
ORDER: Any = {"role": "user", "content": 'Call f with the arguments {"a": 1}.'}
SCHEMA = {"type": "object"}


def respond(client: openai.OpenAI, **request: Any) -> Any:  # noqa: ANN401
    """Returns a streamed response, which must say what a whole one does."""
    whole = client.responses.create(**request)
    with client.responses.stream(**request) as stream:
        events: list[Any] = list(stream)
    streamed = events[-1].response
    assert [e.sequence_number for e in events] == list(range(len(events)))
    assert events[-1].type == f"response.{whole.status}", events[-1]
    text = "".join(e.delta for e in events if e.type == "response.output_text.delta")
    assert whole.output_text == streamed.output_text == text, (whole, streamed)
    assert [item.type for item in whole.output] == [item.type for item in streamed.output]
    assert whole.usage.total_tokens == streamed.usage.total_tokens
    return streamed


def message(client: anthropic.Anthropic, **request: Any) -> Any:  # noqa: ANN401
    """Returns a streamed message, which must say what a whole one does."""
    whole = client.messages.create(**request)
    with client.messages.stream(**request) as stream:
        streamed = stream.get_final_message()
    got = [
        ([b.text if b.type == "text" else b.input for b in m.content], m.stop_reason, m.usage.output_tokens)
        for m in (whole, streamed)
    ]
    assert got[0] == got[1] and whole.stop_sequence == streamed.stop_sequence, (whole, streamed)
    return streamed


def check_one_conversation(gpt: openai.OpenAI, claude: anthropic.Anthropic, model: str) -> None:
    system: Any = {"role": "system", "content": SYSTEM}
    chat: Any = gpt.chat.completions.create(model=model, messages=[system, QUESTION], max_tokens=30)
    text, prompt = chat.choices[0].message.content, chat.usage.prompt_tokens
    cached = (prompt - 1) // 16 * 16
    print(repr(text), prompt, cached)
    assert "Paris" in text and cached > 0

    first = respond(gpt, model=model, instructions=SYSTEM, input=[QUESTION], prompt_cache_key="a")
    assert (first.output_text, first.status, first.usage.input_tokens) == (text, "completed", prompt), first
    assert first.usage.input_tokens_details.cached_tokens == cached

    marked: Any = [{"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral"}}]
    request = {"model": model, "system": marked, "messages": [QUESTION]}
    reply = message(claude, **request, max_tokens=30)
    assert (reply.content[0].text, reply.stop_reason) == (text, "end_turn"), reply
    assert (reply.usage.input_tokens, reply.usage.cache_read_input_tokens) == (prompt - cached, cached), reply
    assert claude.messages.count_tokens(**request).input_tokens == prompt
    assert message(claude, **request, max_tokens=1).stop_reason == "max_tokens"
    assert message(claude, **request, max_tokens=30, stop_sequences=["capital"]).stop_sequence == "capital"

    request = {"model": model, "instructions": SYSTEM, "max_output_tokens": 2}
    chained = respond(gpt, **request, previous_response_id=first.id, input=[FOLLOW_UP])
    resent = gpt.responses.create(**request, input=[QUESTION, *first.output, FOLLOW_UP])
    assert chained.incomplete_details.reason == "max_output_tokens"
    assert chained.usage.input_tokens == resent.usage.input_tokens > first.usage.total_tokens


def check_tool_calls(gpt: openai.OpenAI, claude: anthropic.Anthropic, model: str) -> None:
    request: Any = {"model": model, "tools": [{"type": "function", "name": "f", "parameters": SCHEMA, "strict": False}]}
    response = respond(gpt, **request, input=[CALL], max_output_tokens=40)
    (call,) = response.output
    assert (call.name, call.arguments) == ("f", '{"a": 1}'), call
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "2"}
    after = gpt.responses.create(**request, previous_response_id=response.id, input=[output], max_output_tokens=1)

    request = {"model": model, "tools": [{"name": "f", "input_schema": SCHEMA}]}
    reply = message(claude, **request, messages=[CALL], max_tokens=40)
    (use,) = reply.content
    assert (use.name, use.input, reply.stop_reason) == ("f", {"a": 1}, "tool_use"), reply
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use.id, "content": "2"}]}
    count = claude.messages.count_tokens(**request, messages=[CALL, reply.to_param(), result])
    assert count.input_tokens == after.usage.input_tokens > response.usage.input_tokens


def check_forced_calls(gpt: openai.OpenAI, claude: anthropic.Anthropic, model: str) -> None:
    request: Any = {"model": model, "tools": [{"type": "function", "name": "f", "parameters": SCHEMA, "strict": False}]}
    choice = {"type": "function", "name": "f"}
    response = respond(gpt, **request, input=[ORDER], tool_choice=choice, max_output_tokens=30)
    (call,) = response.output
    assert (call.name, json.loads(call.arguments), response.status) == ("f", {"a": 1}, "completed"), response
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "2"}
    after = gpt.responses.create(**request, previous_response_id=response.id, input=[output], max_output_tokens=1)
    assert after.usage.input_tokens_details.cached_tokens > 0, after

    request = {"model": model, "tools": [{"name": "f", "input_schema": SCHEMA}]}
    reply = message(claude, **request, messages=[ORDER], tool_choice={"type": "any"}, max_tokens=30)
    (use,) = reply.content
    assert (use.name, use.input, reply.stop_reason) == ("f", {"a": 1}, "tool_use"), reply


def refusal(error: type[Exception], send: Callable[..., object], **request: Any) -> Any:  # noqa: ANN401
    try:
        send(**request)
    except error as raised:
        return raised
    raise AssertionError(f"no {error.__name__}")


def check_errors(gpt: openai.OpenAI, claude: anthropic.Anthropic, model: str) -> None:
    lost = refusal(openai.BadRequestError, gpt.responses.create, model=model, input="a", previous_response_id="resp_1")
    assert lost.code == "previous_response_not_found", lost
    refusals: list[Any] = [
        (claude.with_options(api_key="wrong"), {}, anthropic.AuthenticationError, "authentication_error"),
        (claude, {"model": "other"}, anthropic.NotFoundError, "not_found_error"),
        (claude, {"max_tokens": 9000}, anthropic.BadRequestError, "invalid_request_error"),
    ]
    for who, change, error, kind in refusals:
        body = refusal(
            error, who.messages.create, **{"model": model, "messages": [QUESTION], "max_tokens": 1} | change
        ).body
        assert anthropic.types.ErrorResponse.model_validate(body).error.type == kind, body


def main() -> None:
    options: Any = {"api_key": sys.argv[2], "max_retries": 0, "_strict_response_validation": True}
    gpt = openai.OpenAI(base_url=sys.argv[1] + "/v1", **options)
    claude = anthropic.Anthropic(base_url=sys.argv[1], **options)
    model = gpt.models.list().data[0].id
    check_one_conversation(gpt, claude, model)
    check_tool_calls(gpt, claude, model)
    check_forced_calls(gpt, claude, model)
    check_errors(gpt, claude, model)


if __name__ == "__main__":
    main()
