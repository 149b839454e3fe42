import json
from pathlib import Path

import pytest

from nbllm.core.errors import ConfigError
from nbllm.notebook.display import show

SETUP = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from nbllm.core.errors import StreamError
from nbllm.core.events import *
from nbllm.notebook.display import show
from tests.display.scripted import *
"""
LAST_LINE = "gw/alpha · 12 in · 5 out"


@pytest.fixture
def run(start_kernel):
    kernel = start_kernel()
    kernel.run(SETUP)
    return kernel.run


def frames(cell):
    return [m["content"]["data"] for m in cell.messages if "display_data" in m["msg_type"]]


@pytest.mark.parametrize("call", ["show(play({}))", "await show(play({}, asynchronous=True))"])
def test_an_answer_streams_and_is_saved_once(run, call):
    cell = run(call.format("0.3, 'One ', 0.5, '**two**'"))
    drawn = [frame.get("text/html", "") for frame in frames(cell)]
    assert "Waiting for the model" in drawn[0]
    assert any("One" in html and "two" not in html for html in drawn)
    assert [sorted(output) for output in cell.outputs] == [["text/html", "text/plain"]]
    assert cell.text == f"One **two**\n\n{LAST_LINE}"
    assert run("print(_.content)").text == "One **two**\n"


def test_a_shown_reply_can_still_be_displayed(run):
    assert run("reply = show(play('Hi')); display(reply)").html.count("Hi") == 2
    assert run("reply").html.count("Hi") == 1


def test_a_failure_leaves_what_arrived_and_nothing_else(run):
    catch = "try: show(play({}, StreamError('Lost')))\nexcept StreamError: print('raised')"
    assert run(catch.format("'Half'")).text == "Half\n\nFailed before the end.\nraised\n"
    cell = run(catch.format("0.3"))
    assert (cell.text, cell.html) == ("raised\n", "")


def test_an_interrupt_closes_the_stream(run):
    cell = run("show(stream := play('Half', 100, 'more'))", interrupt_at="Half", ok=False)
    assert cell.text.startswith("Half\n\nInterrupted before the end.")
    assert run("print(stream.result.content, stream.result.finish_reason)").text == "Half None\n"


def test_an_interrupt_that_comes_with_a_message_leaves_one_copy(run):
    run("""
publisher = get_ipython().display_pub
def interrupt(*arguments, **keywords):
    del publisher.publish
    publisher.publish(*arguments, **keywords)
    raise KeyboardInterrupt
""")
    call = "publisher.publish = interrupt\ntry: show(play({}))\nexcept KeyboardInterrupt: pass"
    assert run(call.format("'Half', 100")).text == "Half\n\nInterrupted before the end."
    assert run(call.format("'Whole'")).text.count("Whole") == 1


def test_a_tool_prints_between_its_call_and_the_answer(run):
    steps = """'Let me see.', *tool_round('add', '{"a": 1}', '2', lambda: print('adding')), 'Two'"""
    cell = run(f"show(play({steps}))")
    assert "running" in "".join(frame.get("text/html", "") for frame in frames(cell))
    assert cell.text == f"Let me see.\n\nadd(a=1) → 2 · 0.2 s\nadding\n\nTwo\n\n{LAST_LINE}"


def test_a_hundred_tool_rounds_leave_the_answer_in_sight(run):
    one_round = "tool_round('f', '{}', 'ok', lambda: display('figure'))"
    cell = run(f"show(play(*{one_round} * 100, 'The end'))")
    in_sight = "".join(output["text/plain"] for output in cell.outputs[:50])
    assert "The end" in in_sight
    assert in_sight.count("f() → ok") == 100


def test_rejected_output_is_folded_and_the_parsed_one_is_json(run):
    cell = run("""show(play('{"n": "x"}', NextRound('n: no int'), '{"n":1}', parsed={'n': 1}))""")
    assert cell.text == f'Invalid output, asked again: n: no int\n{{\n  "n": 1\n}}\n\n{LAST_LINE}'
    assert '<span class="mi">1</span>' in cell.html


@pytest.mark.parametrize("kind", ["content", "reasoning"])
def test_a_long_text_costs_few_outputs_and_few_bytes(run, kind):
    cell = run(f"show(play(*paced('Some words. ' * 25_000, 5000, 0.03, {kind!r})))")
    assert len(cell.outputs) < 25
    assert sum(len(json.dumps(frame)) for frame in frames(cell)) < 7 * 300_000
    assert cell.html.count("Some words.") == 25_000


def test_anything_but_a_stream_is_refused():
    with pytest.raises(ConfigError, match=r"chat\.stream"):
        show("Hi")
