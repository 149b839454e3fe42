from playwright.sync_api import expect

from tests.display.test_show import SETUP

ANSWER = "From $5 to $10, where $x^2$ and List<String>\n\n```python\ndef f(): ...\n```"


def attack(address):
    return rf"""
<script>window.attacked = 1</script> <img src="{address}/a" onerror="window.attacked = 1">
![]({address}/b) <style>body {{ background: url({address}/c) }}</style> [x](javascript:alert(1))
$\bbox[background:url({address}/d)]{{x}}$ $\style{{background:url({address}/e)}}{{x}}$
$\href{{javascript:alert(1)}}{{x}}$ \require{{html}} and $y$

```mermaid
graph TD; A["<img src='{address}/f'>"]
```"""


def colour(locator):
    return locator.evaluate("node => getComputedStyle(node).color")


def test_an_answer_is_typeset_coloured_and_inert(lab, server):
    lab.open(SETUP, f"show(play({ANSWER!r}))", f"show(play({attack(server.url)!r}))")
    assert "List<String>" in lab.run(0, 2, 1)
    expect(lab.output(1).locator("mjx-container")).to_have_count(1)
    expect(lab.output(2).locator("mjx-container")).to_have_count(1)
    assert "From $5 to $10" in lab.text(1)
    keyword, code = lab.output(1).locator(".k"), lab.output(1).locator("pre")
    light = colour(keyword), colour(code)
    lab.theme("dark")
    assert len({*light, colour(keyword), colour(code)}) == 4
    assert lab.output(2).locator("img, script, style, a[href^=javascript]").count() == 0
    assert (lab.page.evaluate("window.attacked"), lab.foreign_requests) == (None, [])


def test_a_saved_answer_shows_in_an_untrusted_notebook(lab):
    steps = f"Delta('reasoning', 'Hmm.'), 0.2, {ANSWER!r}, cut_by='length'"
    lab.open(SETUP, f"show(play({steps}))")
    text = lab.run(0, 1)
    outputs = lab.save()["cells"][1]["outputs"]
    lab.open({"source": "# Someone else's notebook", "outputs": outputs}, app="notebook")
    assert lab.script("return panel.content.widgets[0].model.trusted") is False
    expect(lab.output(0).locator("mjx-container")).to_have_count(1)
    assert lab.text(0).splitlines()[-1] == text.splitlines()[-1]
    expect(lab.output(0).get_by_text("Hmm.")).to_be_hidden()
    expect(lab.output(0).get_by_text("Cut off")).to_have_css("border-left-width", "3px")
