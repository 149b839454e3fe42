"""Validated output."""

import pytest
from pydantic import BaseModel, RootModel

from nbllm import Chat, Client, Provider, ResponseModelValidationError
from tests.support.replies import Say
from tests.support.server import KEY


class Count(BaseModel):
    n: int = -1


@pytest.mark.parametrize(
    "answer",
    [
        ' {"n": 3}\n',
        '```json\n{"n": 3}\n```',
        '```\r\n{"n": 3}\r\n```\r\nDone {really}.',
        'Here it is: {"n": 3}.',
        '{"n": 3}\nNote: it uses {braces}',
        '[1] says so.\n{"n": 3}',
        '```json\n{"n": 3}\n```\nIt prints\n```\n3\n```',
        'See [1] and the result: {"n": 3}',
        '<think>Maybe {"n": 1}</think>{"n": 3}',
        'With {x}, try\n```python\nn = 1\n```\nSo:\n```JSON\n{"n": 3}\n```',
        'The set {1, 2, 3} gives\n{"n": 3}',
    ],
)
def test_json_is_found_among_prose(gateway, answer):
    gateway.script(answer)
    assert Chat().chat("Go", response_model=Count, max_validation_retries=0).parsed.n == 3


@pytest.mark.parametrize(
    "answer",
    [
        "   ",
        "three",
        '{"n": 3',
        '{"a": {}, "n": ',
        '[{"n": 3}]',
        '{"Count": {"n": 3}}',
        '{"n": 1} or rather {"n": 3}',
    ],
)
def test_no_value_is_invented(gateway, answer):
    gateway.default = answer
    chat = Chat()
    with pytest.raises(ResponseModelValidationError, match="in 3 attempt") as failed:
        chat.chat("Go", response_model=Count)
    assert failed.value.partial.parsed is None
    assert chat.history == []
    assert chat.usage == failed.value.partial.usage
    assert chat.usage.completion_tokens == 15


def test_a_cut_answer_is_an_error_even_if_it_parses(gateway):
    gateway.script(Say('{"n": 3}', cut=True))
    with pytest.raises(ResponseModelValidationError, match="token limit"):
        Chat().chat("Go", response_model=Count)
    assert len(gateway.requests) == 1


def test_a_list_can_be_the_answer(gateway):
    gateway.script('Sure: [{"n": 1}, {"n": 2}]')
    parsed = Chat().chat("Go", response_model=RootModel[list[Count]]).parsed
    assert [item.n for item in parsed.root] == [1, 2]


@pytest.mark.parametrize(
    ("provider", "options", "is_native"),
    [
        ("anthropic", {}, True),
        ("deepseek", {}, False),
        ("anthropic", {"chain_of_thought": True}, False),
    ],
)
def test_the_schema_is_native_where_it_can_be(server, provider, options, is_native):
    server.default = '{"n": 3}'
    client = Client([Provider(provider, server.url, api_key=KEY)])
    Chat(f"{provider}/m", client=client).chat("Go", response_model=Count, **options)
    body = server.requests[0].json
    assert ("json_schema" in str(body)) == is_native
    assert ("properties" in str([body.get("system"), body["messages"]])) != is_native
