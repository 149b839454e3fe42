"""How long text takes from the server's socket to Chromium's screen, in JupyterLab."""

import re
import shutil
import time
from statistics import median, quantiles

from playwright.sync_api import sync_playwright

from benchmarks.answers import SHAPES, markdown
from benchmarks.kernels import isolated, print_row, print_titles
from benchmarks.server import DELTAS_A_SECOND, content_deltas
from tests.support.lab import CHROMIUM_FLAGS, JupyterServer, Lab
from tests.support.replies import sse
from tests.support.server import Raw, Server

CHARACTERS = 60_000
MARK_EVERY = 500
# A mark counts as seen in the frame after it has entered the page.
WATCH = """
    window.seen = {};
    new MutationObserver(changes => {
        for (const change of changes) for (const node of change.addedNodes)
            for (const [mark] of node.textContent.matchAll(/mark\\d+z/g))
                if (!(mark in seen)) {
                    seen[mark] = null;
                    requestAnimationFrame(() => setTimeout(() => seen[mark] = Date.now() / 1000));
                }
    }).observe(panel.node, {childList: true, subtree: true});
"""


def marked_answer(shape, sent_at):
    """The answer at its pace, noting when the end of each mark leaves."""
    pattern = re.compile(rf"(.{{{MARK_EVERY},}}?[a-z] )(?=[a-z\d(*])", re.DOTALL)
    pieces = pattern.findall(markdown(CHARACTERS, shape))
    started, count = time.time(), 0
    for number, piece in enumerate(pieces):
        for delta in content_deltas(f"{piece}mark{number}z "):
            count += 1
            yield max(started + count / DELTAS_A_SECOND - time.time(), 0)
            yield delta
        sent_at[f"mark{number}z"] = time.time()
    yield sse({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})


def lags(lab, server, shape):
    sent_at = {}
    server.script("Warm.", Raw(marked_answer(shape, sent_at)))
    lab.open(f"%load_ext nbllm\n%chat {shape}", "%chat Go").run(0)
    lab.script(WATCH)
    lab.run(1)
    lab.page.wait_for_function(
        "count => Object.values(seen).filter(Boolean).length >= count", arg=len(sent_at)
    )
    seen = lab.page.evaluate("seen")
    return [(seen[mark] - sent) * 1000 for mark, sent in sent_at.items()]


def main():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        print("\nThe browser benchmark needs Chromium.")
        return
    print_titles("60 KB at 1,000 deltas a second", "Median lag, ms", "95th percentile, ms")
    server = Server()
    with isolated(server.url) as folder, sync_playwright() as playwright:
        jupyter = JupyterServer(folder)
        try:
            browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
            for shape in SHAPES:
                lab = Lab(jupyter, browser)
                found = lags(lab, server, shape)
                lab.close()
                print_row(shape, median(found), quantiles(found, n=20)[-1])
        finally:
            jupyter.stop()
            server.stop()
