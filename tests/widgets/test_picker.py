import threading

import nbclient
import nbformat
from playwright.sync_api import expect

from tests.support.server import KEY, as_json

WIDGET = "application/vnd.jupyter.widget-view+json"


def models_of(server):
    return [request.json["model"] for request in server.requests]


def test_a_choice_reaches_the_next_chat(lab, server):
    server.models = ["alpha", "beta", *(f"other-{n}" for n in range(500))]
    lab.open("%load_ext nbllm", "%models", "%chat Hi", "%models --use gw/other-7")
    lab.run(0, 1)
    picker = lab.output(1)
    options = picker.get_by_label("Model").locator("option")
    expect(options.filter(has_text="gw/")).to_have_count(502)
    expect(picker.locator("table")).to_be_hidden()

    picker.get_by_label("Search").fill("beta")
    expect(options).to_have_count(1)
    lab.run(2)
    options.click()
    expect(picker.get_by_label("Thinking")).to_have_value("default")
    picker.get_by_label("Thinking").select_option("high")
    expect(picker.get_by_role("status")).to_contain_text("%%chat --model gw/beta --think high")
    lab.run(2)
    assert models_of(server) == ["alpha", "beta"]
    assert server.requests[-1].json["reasoning_effort"] == "high"

    lab.run(3)
    expect(picker.get_by_role("status")).to_contain_text("gw/other-7")


def test_the_keyboard_chooses_and_sets_off_no_shortcut(lab):
    lab.open("%load_ext nbllm", "%models gw/", "pass", app="notebook").run(0, 1)
    picker, keyboard = lab.output(1), lab.page.keyboard
    expect(picker.get_by_label("Model").locator("option")).to_have_count(2)
    picker.get_by_label("Search").click()
    for key in ("Tab", "Tab", "ArrowDown", "d", "d", "x", "a"):
        keyboard.press(key)
    expect(picker.get_by_role("status")).to_contain_text("gw/beta")
    assert lab.sources() == ["%load_ext nbllm", "%models gw/", "pass"]

    picker.get_by_label("Search").fill("gw/brand-new")
    picker.get_by_text("not listed").click()
    expect(picker.get_by_role("status")).to_contain_text("gw/brand-new")


def test_the_table_arrives_late_and_outlasts_the_widget(lab, server):
    gate = threading.Event()
    listing = as_json({"data": [{"id": "<b>late</b>"}]})
    listing.chunks = [gate, *listing.chunks]
    server.routes["/models"] = listing
    lab.open("%load_ext nbllm", "%models", "print('free')")
    assert lab.run(0, 1, 2).strip() == "free"
    gate.set()
    lab.output(1).get_by_role("button", name="Refresh").click()
    expect(lab.output(1).locator("table")).to_contain_text("gw/<b>late</b>")
    lab.save()
    lab.restart()
    lab.reopen()
    expect(lab.output(1).get_by_role("cell", name="gw/<b>late</b>")).to_be_visible()


def test_a_batch_run_has_the_table_and_no_key(gateway):
    notebook = nbformat.v4.new_notebook()
    notebook.cells = [
        nbformat.v4.new_code_cell(code) for code in ("%load_ext nbllm", "%models bet")
    ]
    nbclient.execute(notebook)
    widget, table = (output.data for output in notebook.cells[1].outputs)
    assert WIDGET in widget
    assert "gw/beta" in table["text/html"]
    assert "gw/alpha" not in table["text/html"]
    assert "OPENAI_API_KEY" in str(notebook.metadata.widgets)
    assert KEY not in nbformat.writes(notebook)


def test_value_sets_and_follows_the_model(kernel, server):
    kernel.run("import nbllm; one, two = nbllm.ModelPicker(), nbllm.ModelPicker('beta')")
    assert kernel.value("one.value, two.value") == "gw/alpha gw/alpha"
    kernel.run("one.value = 'gw/unlisted'")
    kernel.run("%chat Hi")
    assert kernel.value("two.value") == "gw/unlisted"
    kernel.run("%chat -m gw/beta Hi")
    assert kernel.value("one.value") == "gw/beta"
    kernel.run("one.value = 'gw/unlisted'; two.close()")
    kernel.run("%chat Hi")
    assert models_of(server) == ["unlisted", "beta", "unlisted"]
