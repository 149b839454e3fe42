import base64
import io
import json
import threading

from PIL import Image
from playwright.sync_api import expect

from tests.support.replies import Say
from tests.support.server import KEY, failure, wait_until


class Panel:
    """The panel in a notebook's second cell."""

    def __init__(self, lab, *cells, app="lab", setup=""):
        lab.open(f"%load_ext nbllm\n{setup}", "%chats --panel", *cells, app=app).run(0, 1)
        self.lab, self.widget = lab, lab.output(1).locator(".nbllm-widget")
        self.message = self.widget.get_by_label("Message")
        self.turns = self.widget.locator(".nbllm-scroll")
        self.alert = self.widget.get_by_role("alert")

    def button(self, name):
        return self.widget.get_by_role("button", name=name)

    def send(self, text):
        self.message.fill(text)
        self.button("Send").click()

    def wait_for(self, text):
        expect(self.turns).to_contain_text(text)
        expect(self.button("Send")).to_be_enabled()

    def upload(self, name, kind, data):
        with self.lab.page.expect_file_chooser() as chooser:
            self.button("Upload").click()
        chooser.value.set_files({"name": name, "mimeType": kind, "buffer": data})


def images_of(request):
    urls = [part["image_url"]["url"] for part in request.prompt if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def test_send_stop_and_resume_while_other_cells_run(lab, server):
    gate = threading.Event()
    server.script(Say("one two three four", gate=gate, end="stall"), "All of it")
    wait = "print('start')\nwhile not os.path.exists({!r}): {}.sleep(0.05)\nprint('end')"
    cells = wait.format("a", "time"), wait.format("b", "await asyncio")
    panel = Panel(lab, *cells, setup="import asyncio, os, time")
    panel.send("Count")
    expect(panel.turns).to_contain_text("one two")

    def while_running(index, flag, action):
        lab.start(index)
        expect(lab.output(index)).to_contain_text("start")
        action()
        (lab.folder / flag).touch()
        lab.finish()
        expect(lab.output(index)).to_have_text("start end")

    def stream_on():
        gate.set()
        expect(panel.turns).to_contain_text("three four")

    def stop_and_resume():
        panel.button("Stop").click()
        panel.wait_for("Stopped before the end")
        expect(panel.message).to_have_value("Count")
        wait_until(lambda: len(server.connections) <= 1)  # That of the model list may be kept.
        panel.button("Retry").click()
        panel.wait_for("All of it")

    while_running(2, "a", stream_on)
    while_running(3, "b", stop_and_resume)
    expect(panel.turns).not_to_contain_text("three")
    expect(panel.message).to_have_value("")
    assert server.requests[-1].turns == [("user", "Count")]


def test_the_conversation_is_shared_and_its_model_can_change(lab, server):
    panel = Panel(lab, "%chat From a cell", "%chat --session other Elsewhere")
    lab.run(2)
    panel.wait_for("answer 1")
    panel.widget.get_by_label("Model").select_option("gw/beta")
    panel.send("From the panel")
    panel.wait_for("answer 2")
    panel.button("Retry").click()
    panel.wait_for("answer 3")
    expect(panel.turns).not_to_contain_text("answer 2")
    assert [text for _, text in server.requests[2].turns] == [
        *("From a cell", "answer 1", "From the panel")
    ]

    server.script(failure(400, "Not now"))
    panel.button("Retry").click()
    expect(panel.alert).to_contain_text("Not now")
    panel.wait_for("answer 3")
    lab.run(3)
    assert [r.json["model"] for r in server.requests] == ["alpha", *["beta"] * 3, "alpha"]
    panel.button("Usage").click()
    expect(panel.widget.get_by_role("row", name="Total")).to_contain_text("36")

    lab.save()
    lab.restart()
    lab.reopen()
    expect(lab.output(1).get_by_text("answer 3")).to_be_visible()


def test_an_upload_and_a_figure_reach_the_server(lab, server):
    plot = "import matplotlib.pyplot as plt; plt.figure(figsize=(4, 1)); plt.plot([1, 2]);"
    panel = Panel(lab, plot)
    panel.button("Figures").click()
    expect(panel.widget).to_contain_text("No figure")
    lab.run(2)
    panel.message.fill("Compare")
    panel.upload("large.txt", "text/plain", b"words\n" * 2_000_000)
    expect(panel.alert.last).to_contain_text("10 MB")
    panel.upload("broken.png", "image/png", b"\x89PNG\r\n\x1a\n not really")
    expect(panel.alert).to_contain_text("broken.png")
    Image.new("RGB", (30, 20), "red").save(picture := io.BytesIO(), "PNG")
    panel.upload("red.png", "image/png", picture.getvalue())
    panel.upload("notes.py", "", b"x = 1")
    panel.button("notes.py").click()
    panel.button("Figures").click()
    panel.button("Attach figure 1").click()
    panel.button("Send").click()
    panel.wait_for("answer 1")
    red, figure = images_of(server.requests[0])
    assert (red.size, red.convert("RGB").getpixel((0, 0))) == ((30, 20), (255, 0, 0))
    assert figure.width > 2 * figure.height > 100
    assert "Compare" in server.requests[0].body.decode()
    assert "notes.py" not in server.requests[0].body.decode()
    expect(panel.turns.locator("img")).to_have_count(2)


def test_an_error_keeps_the_prompt_and_no_widget_holds_a_key(lab, server):
    server.script(failure(401, f"<img src=x> {KEY} is wrong"))
    state = "import ipywidgets; print(ipywidgets.Widget.get_manager_state())"
    panel = Panel(lab, state)
    panel.send(f"Is {KEY} right?")
    expect(panel.alert).to_contain_text("GW_API_KEY")
    expect(panel.message).to_have_value("Is [key removed] right?")
    assert panel.widget.locator("img").count() == 0
    lab.run(2)
    saved = json.dumps(lab.save())
    assert "Is [key removed] right?" in saved
    assert KEY not in saved

    lab.run(lab.add("%chat Meanwhile"))
    panel.button("Retry").click()
    panel.wait_for("answer 3")
    assert server.requests[-1].turns[0] == ("user", "Meanwhile")


def test_the_keyboard_is_enough(lab, server):
    server.script(Say("Never ends", end="stall"), "So $x^2$")
    panel, keyboard = Panel(lab, app="notebook"), lab.page.keyboard
    panel.message.focus()
    keyboard.type("add a line\nand b")
    keyboard.press("Control+s")
    wait_until(lambda: "widget-view" in lab.path.read_text("utf-8"), 30)
    keyboard.press("Shift+Enter")
    expect(panel.turns).to_contain_text("Never ends")
    expect(panel.button("Stop")).to_be_enabled()
    keyboard.press("Tab")
    keyboard.press("Space")
    panel.wait_for("Stopped")
    # Each button changes in a message of its own, and Tab passes over one that is still disabled.
    expect(panel.button("Retry")).to_be_enabled()
    keyboard.press("Tab")
    expect(panel.button("Retry")).to_be_focused()
    keyboard.press("Enter")
    expect(panel.turns.locator("mjx-container")).to_have_count(1)
    assert [request.prompt for request in server.requests] == ["add a line\nand b"] * 2


def test_a_new_turn_costs_the_same_after_a_hundred(kernel):
    def bytes_of_a_turn():
        messages = kernel.run("%chat Hi").messages
        return len(json.dumps([m["content"] for m in messages if "comm" in m["msg_type"]]))

    kernel.run("%chats --panel")
    first = bytes_of_a_turn()
    kernel.run("for n in range(100):\n    %chat Hi")
    assert bytes_of_a_turn() < first + 100 * len('"IPY_MODEL_", ' + "0" * 32) + 1000
