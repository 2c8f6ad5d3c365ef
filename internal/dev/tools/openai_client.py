"""Checks a tmbench engine that serves SmolLM2-135M-Instruct with the official openai client.

usage: openai_client.py URL KEY
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def chat(client: openai.OpenAI, **request: Any) -> tuple[str, str, Any]:  # noqa: ANN401
    """Returns the text, finish reason and usage of a reply, which must be the same when streamed."""
    request = {"model": client.models.list().data[0].id, "messages": QUESTION, "max_tokens": 40} | request
    whole = client.chat.completions.create(**request)
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        streamed = stream.until_done().current_completion_snapshot
    got = [(r.choices[0].message.content, r.choices[0].finish_reason, r.usage.total_tokens) for r in (whole, streamed)]
    assert got[0] == got[1], got
    print(got[0])
    return got[0][0], got[0][1], whole.usage


def check_replies(client: openai.OpenAI) -> None:
    text, reason, usage = chat(client, max_tokens=200)
    assert "Paris" in text and reason == "stop" and "<|" not in text
    assert chat(client, stop=["ris"])[:2] == (text[: text.index("ris")], "stop")

    longer = usage.completion_tokens + 3
    assert chat(client, max_tokens=longer, extra_body={"min_tokens": longer})[2].completion_tokens == longer
    assert chat(client, max_tokens=longer, extra_body={"ignore_eos": True})[1] == "length"

    sampled = [chat(client, max_tokens=12, temperature=2, top_p=0.95, seed=seed)[0] for seed in (1, 2)]
    assert sampled[0] != sampled[1]

    salts = [chat(client, max_tokens=1, extra_body={"cache_salt": salt})[2] for salt in ("a", "a", "b")]
    assert [u.prompt_tokens_details.cached_tokens > 0 for u in salts] == [False, True, False]


def check_completions(client: openai.OpenAI, model: str) -> None:
    # Each of these characters is several tokens.
    request = {"model": model, "prompt": "🦙龘🦙龘🦙龘🦙龘", "max_tokens": 12}
    text = client.completions.create(**request).choices[0].text
    assert "🦙" in text and "\ufffd" not in text.rstrip("\ufffd"), text

    def streamed(_: int) -> str:
        return "".join(chunk.choices[0].text for chunk in client.completions.create(**request, stream=True))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(streamed, range(4))) == {text}


def check_tool_call(client: openai.OpenAI, model: str) -> None:
    # This model was not trained to call tools, but it repeats a call that it is shown.
    call = '{"name": "f", "parameters": {"a": 1}}'
    messages: list[Any] = [{"role": "user", "content": f"Reply with exactly this and nothing else: {call}"}]
    request = {"model": model, "messages": messages, "tools": [{"type": "function", "function": {"name": "f"}}]}
    whole = client.chat.completions.create(**request, max_tokens=40)
    with client.chat.completions.stream(**request, max_tokens=40) as stream:
        streamed = stream.until_done().current_completion_snapshot
    for choice in (whole.choices[0], streamed.choices[0]):
        calls = [(c.function.name, c.function.arguments) for c in choice.message.tool_calls]
        assert calls == [("f", '{"a": 1}')] and choice.finish_reason == "tool_calls", choice

    reply = whole.choices[0].message
    messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "2"}]
    assert client.chat.completions.create(**request, max_tokens=1).usage.prompt_tokens > whole.usage.prompt_tokens


def check_forced_call(client: openai.OpenAI, model: str) -> None:
    tools = [{"type": "function", "function": {"name": name}} for name in ("get_time", "get_capital")]
    named = {"type": "function", "function": {"name": "get_capital"}}
    request: Any = {"model": model, "tools": tools, "max_tokens": 30}
    order = [{"role": "user", "content": 'Call get_capital with the arguments {"country": "France"}.'}]
    for choice, reason in [("required", "tool_calls"), (named, "stop")]:
        whole = client.chat.completions.create(**request, messages=order, tool_choice=choice)
        with client.chat.completions.stream(**request, messages=order, tool_choice=choice) as stream:
            streamed = stream.until_done().current_completion_snapshot
        got = [
            [(c.function.name, json.loads(c.function.arguments), r.finish_reason) for c in r.message.tool_calls]
            for r in (whole.choices[0], streamed.choices[0])
        ]
        print(got[0])
        assert got[0] == got[1] == [("get_capital", {"country": "France"}, reason)], got

    reply = whole.choices[0].message
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "Paris"}
    after = client.chat.completions.create(**request | {"max_tokens": 1}, messages=[*order, reply, result])
    assert after.usage.prompt_tokens_details.cached_tokens > 0, after


def check_token_ids(client: openai.OpenAI, model: str) -> None:
    text = "The capital of France is"
    ids = client.post(str(client.base_url).replace("/v1/", "/tokenize"), body={"prompt": text}, cast_to=object)[
        "tokens"
    ]
    replies = [client.completions.create(model=model, prompt=p, max_tokens=4) for p in (text, ids, [ids])]
    assert {(r.choices[0].text, r.usage.prompt_tokens) for r in replies} == {(replies[0].choices[0].text, len(ids))}


def check_errors(client: openai.OpenAI, model: str) -> None:
    refusals: list[Any] = [
        (client.with_options(api_key="wrong"), {}, openai.AuthenticationError, "invalid_api_key"),
        (client, {"model": "other"}, openai.NotFoundError, "model_not_found"),
        (client, {"prompt": "word " * 9000}, openai.BadRequestError, "context_length_exceeded"),
        (client, {"prompt": [49152]}, openai.BadRequestError, "invalid_value"),
    ]
    for who, change, error, code in refusals:
        try:
            who.completions.create(**{"model": model, "prompt": "a"} | change)
        except error as refusal:
            assert refusal.code == code, refusal
        else:
            raise AssertionError(f"no {code}")


def main() -> None:
    client = openai.OpenAI(base_url=sys.argv[1] + "/v1", api_key=sys.argv[2], max_retries=0)
    model = client.models.list().data[0].id
    check_replies(client)
    check_completions(client, model)
    check_tool_call(client, model)
    check_forced_call(client, model)
    check_token_ids(client, model)
    check_errors(client, model)


if __name__ == "__main__":
    main()
