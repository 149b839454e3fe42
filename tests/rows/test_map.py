"""What `map` takes and what it gives."""

import asyncio
import enum
import json
from datetime import date, datetime
from typing import Literal

import pandas as pd
import polars as pl
import pytest
from PIL import Image
from pydantic import BaseModel, ConfigDict, computed_field

from nbllm import Chat, ConfigError, Message
from tests.support.replies import Say
from tests.support.server import failure


class Mood(enum.Enum):
    GOOD = "good"


class Inner(BaseModel):
    n: int


class Label(BaseModel):
    mood: Mood
    kind: Literal["a", "b"]
    stars: int | None
    cost: float
    urgent: bool
    day: date
    inner: list[Inner]


LABEL = {"mood": "good", "kind": "a", "stars": 5, "cost": 1, "urgent": True}
LABEL |= {"day": "2027-01-02", "inner": [{"n": 1}]}


@pytest.fixture
def echo(gateway):
    gateway.default = lambda request: f"<{request.prompt}>"
    return gateway


def test_a_pandas_frame_keeps_its_order_and_index_and_nulls_are_not_sent(echo):
    frame = pd.DataFrame(
        {"review text": ["a", None, "{{n}}"], "n": [1, 2, 3], "x": [0.5, 1, 2], 7: [None] * 3},
        index=pd.Index([9, 9, 1], name="id"),
    )
    chat = Chat(prompt="Terse.")
    chat.chat("Earlier")
    out = chat.map(frame, "{{review text}} {{n}} {{x}} {{unit[0]}}", variables={"unit": "kg"})
    assert out.index.equals(frame.index)
    assert out.answer.fillna("null").tolist() == ["<a 1 0.5 k>", "null", "<{{n}} 3 2.0 k>"]
    assert out.error.tolist() == [None, "Not sent: the column 'review text' is null.", None]
    assert out.input_tokens.fillna(0).tolist() == [12, 0, 12]
    assert [len(request.turns) for request in echo.requests] == [2, 2, 2]
    assert len(chat.history) == 2
    assert chat.usage.input_tokens == 36


def test_series_lists_and_records(echo):
    chat = Chat()
    assert chat.map(pd.Series(["a"], name="word"), "{{word}}{{item}}").answer.tolist() == ["<aa>"]
    assert chat.map(pl.Series([1.5, float("nan")]), "{{x}}")["answer"].to_list() == ["<1.5>", None]
    assert [r.content for r in chat.map(("a", "b"), "{{text}}!")] == ["<a!>", "<b!>"]
    whole, lacking = asyncio.run(chat.amap([{"a": 1, "b": 2}, {"a": 3}], "{{a}}{{b}}"))
    assert (whole.content, whole.error, lacking.content) == ("<12>", None, "")
    assert "null" in lacking.error


def test_fields_become_typed_columns_even_with_no_rows(gateway):
    gateway.default = json.dumps(LABEL)
    for rows in (["x", None], []):
        out = Chat().map(pd.DataFrame({"t": rows}), "{{t}}", response_model=Label)
        assert list(map(str, out.dtypes))[:5] == ["string", "string", "Int64", "Float64", "boolean"]
        out = Chat().map(pl.DataFrame({"t": rows}), "{{t}}", response_model=Label)
        assert out.dtypes[:6] == [pl.String, pl.String, pl.Int64, pl.Float64, pl.Boolean, pl.Date]
    for library in (pd, pl):
        out = Chat().map(library.DataFrame({"t": ["x"]}), "{{t}}", response_model=Label)
        row = {name: out[name].to_list()[0] for name in LABEL}
        assert row == LABEL | {"day": date(2027, 1, 2)}


def test_images_tools_and_repairs_work_for_each_row(gateway):
    def double(n: int):
        return 2 * n

    def answer(request):
        role, text = request.turns[-1]
        if isinstance(text, list):
            return Say(calls=[("double", {"n": int(text[1]["text"])})])
        return "not json" if role == "tool" else json.dumps({"n": request.turns[-3][1]})

    gateway.default = answer
    frame = pd.DataFrame({"photo": [Image.new("RGB", (2, 2))] * 20, "n": range(20)})
    out = Chat().map(frame, "{{photo}}{{n}}", tools=[double], response_model=Inner)
    assert out.n.tolist() == list(range(0, 40, 2))
    assert set(out.output_tokens) == {15}


def test_an_error_is_never_an_answer_and_errors_are_grouped(gateway, capsys):
    bad = {"cut": Say("Half", cut=True), "empty": Say(" ")}
    gateway.default = lambda r: bad.get(r.prompt) or failure(400, f"Bad request req_{r.time}")
    out = Chat().map(pd.Series(["cut", "empty", "a", "b", object()]), "{{item}}")
    assert out.answer.isna().all()
    assert out.error.notna().all()
    assert out.output_tokens[0] == 5
    assert "2 rows (at 2, 3): " in capsys.readouterr().err


class Clash(BaseModel):
    error: str


@pytest.mark.parametrize(
    ("template", "options", "advice"),
    [
        ("{{reviw text}}", {}, "Did you mean {{review text}}"),
        ("{{review text}} {{pd}}", {}, "is not a column"),
        ("{{review text}} {{Price ($)}}", {}, "is not a column"),
        ("{{review text}} {{Price (USD)}}", {}, "is not a column"),
        ("{{review text}} {{review's text}}", {}, "is not a column"),
        ("{{review text}}\n```\nText: {{twin}}\n```", {}, "sent as it stands"),
        ("{{review text}}", {"prompt": "Use {{twin}}"}, "sent as it stands"),
        ("{{review text}}", {"tool_choice": "nope"}, "tool_choice"),
        ("No column", {}, "uses no column"),
        ("{{v}}", {"variables": {"v": 1}}, "uses no column"),
        ("{{review text}}", {"variables": {"review text": 1}}, "both a column"),
        ("{{twin}}", {}, "Two columns"),
        ("{{review text}}", {"response_model": Clash}, "name of a result column"),
        ("{{review text}}", {"concurrency": 0}, "from 1 to"),
        ("{{review text}}", {"max_costs": 1}, "no option"),
    ],
)
def test_mistakes_are_refused_before_any_request(gateway, template, options, advice):
    frame = pd.DataFrame([["a", 1, 2]], columns=["review text", "twin", "twin"])
    with pytest.raises(ConfigError) as refused:
        Chat().map(frame, template, **options)
    assert advice in str(refused.value)
    assert not gateway.requests


def test_odd_lists_send_only_what_the_prompt_names(echo):
    chat = Chat(history=[Message("user", "Example"), Message("assistant", "Label")])
    assert [r.content for r in chat.map([{"a": 1, "secret": 2}, None], "{{a}}")] == ["<1>", ""]
    assert len(echo.requests[0].turns) == 3
    assert chat.map(pd.Series(["x", "x"]).unique(), template="{{item}}")[0].content == "<x>"
    assert chat.map([], "{{a}} {{b}}") == []
    for items, variables in [([Inner(n=1)], {}), (["a"], {"criteria": 1})]:
        with pytest.raises(ConfigError, match="not a column"):
            chat.map(items, "{{critera}}", variables=variables)


def test_no_value_of_a_response_model_is_lost_or_changed(gateway):
    class Event(BaseModel):
        model_config = ConfigDict(extra="allow")
        at: datetime

        @computed_field
        def hour(self) -> int:
            return self.at.hour

    times = ["2027-01-02T10:00:00", "2027-01-02T10:00:00+02:00"]
    gateway.default = lambda request: json.dumps({"at": request.prompt, "more": 1})
    for library in (pd, pl):
        out = Chat().map(library.Series(times), "{{item}}", response_model=Event)
        assert [at.isoformat() for at in out["at"].to_list()] == times
        assert out["hour"].to_list() == [10, 10]
        assert out["model_extra"].to_list() == [{"more": 1}] * 2
