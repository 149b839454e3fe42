"""Restart & Run All is free."""

import nbformat
from nbclient import NotebookClient

from tests.support.kernel import ThisPython
from tests.support.replies import Say

CELLS = [
    "%load_ext nbllm",
    "import matplotlib.pyplot as plt, pandas as pd\nfrom pydantic import BaseModel\n"
    "class Trend(BaseModel):\n    rising: bool\n"
    "def mean(column: str):\n    print('tool ran')\n    return df[column].mean()\n"
    "fig, ax = plt.subplots(); ax.plot([1, 3, 2]);",
    "df = pd.DataFrame({'sales': range(5000)})",
    "%%chat -m alpha\nDescribe {{fig}}",
    "%%chat --figure --context 2 --session aside\nAnd this?",
    "%%chat --tools mean\nAverage {{df}}",
    "%%chat --schema Trend --out trend\nRising?",
    "%%chat --each df.head(3) --out labels\nLabel {{sales}}",
    "print(trend, list(labels.answer))",
]


def answer(request):
    if "response_format" in request.json:
        return '{"rising": true}'
    if "tools" in request.json and request.turns[-1][0] == "user":
        return Say(calls=[("mean", {"column": "sales"})])
    return f"Answer at {request.time}"


def run_all(kernel, cells=CELLS):
    return [kernel.run(code, f"cell{n}") for n, code in enumerate(cells)]


def test_a_notebook_replays_after_a_restart_and_from_its_exported_store(
    gateway, start_kernel, monkeypatch, tmp_path
):
    gateway.default = answer
    first = run_all(start_kernel())
    assert len(gateway.requests) == 8

    kernel = start_kernel()
    second = run_all(kernel)
    assert len(gateway.requests) == 8
    assert all("replayed" in cell.text for cell in second[3:8])
    assert "tool ran" in second[5].text
    assert first[3].text.splitlines()[0] == second[3].text.splitlines()[0]
    assert first[-1].text == second[-1].text
    assert "8 stored answers" in kernel.run("%chats --export-store shared.sqlite").text

    changed = run_all(start_kernel(), [code.replace("5000", "5001") for code in CELLS])
    assert ["replayed" in cell.text for cell in changed[3:8]] == [True, False, False, False, True]

    for name in ("GW_API_KEY", "GW_BASE_URL", "NBLLM_MODEL"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("NBLLM_STORE", str(tmp_path / "shared.sqlite"))
    exported, asked = (tmp_path / "shared.sqlite").read_bytes(), len(gateway.lookups)
    cells = [code.replace("--session aside", "--session aside -m gw/alpha") for code in CELLS]
    for offline in ("1", "0"):
        monkeypatch.setenv("NBLLM_OFFLINE", offline)
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        NotebookClient(notebook, km=ThisPython()).execute(cleanup_kc=True)
        assert notebook.cells[-1].outputs[0].text == first[-1].text
    assert len(gateway.lookups) == asked
    assert (tmp_path / "shared.sqlite").read_bytes() == exported


def test_twice_in_a_row_asks_again_and_the_newer_reply_is_kept(kernel, gateway):
    assert "answer 1" in kernel.run("%chat Hi", "a").text
    assert "answer 2" in kernel.run("%chat Hi", "a").text
    kernel.run("pass", "b")
    assert "answer 2\n\ngw/alpha · replayed" in kernel.run("%chat Hi", "a").text
    assert "answer 3" in kernel.run("%chat --fresh Hi", "a").text

    # With no cell ids, as under nbclient, like cells that follow each other are two turns.
    for _ in range(2):
        for code in ("%chat --new", "%chat Go on", "%chat Go on"):
            kernel.run(code)
        assert len(gateway.requests) == 5
    kernel.run("%chat --new Go on")
    assert "answer 6" in kernel.run("%chat --new Go on").text


def test_twice_in_a_row_replays_after_a_failed_run_and_offline(kernel, gateway):
    for _ in range(2):
        kernel.run("%chat Hi\n1 / 0", "a", ok=False)
    kernel.run("%env NBLLM_OFFLINE=1")
    for _ in range(2):
        assert "replayed" in kernel.run("%chat Hi", "a").text
    assert "NBLLM_OFFLINE" in kernel.run("%chat Unknown", ok=False).text
    assert len(gateway.requests) == 1


def test_identical_requests_of_one_run_each_have_their_own_entry(kernel, gateway):
    code = "for _ in range(3):\n    %chat --new --out joke A joke\n    jokes.append(joke)"
    for _ in range(2):
        kernel.run("jokes = []", "a")
        kernel.run(code, "b")
        assert kernel.value("jokes") == "['answer 1', 'answer 2', 'answer 3']"


def test_kernels_share_a_store_and_a_kill_loses_nothing(kernel, gateway, start_kernel):
    other = start_kernel()
    other.run("%load_ext nbllm")
    loop = "for n in range(20):\n    %chat --new {} {{{{n}}}}"
    running = [(k, k.send(loop.format(name))) for k, name in ((kernel, "left"), (other, "right"))]
    assert all("Note" not in k.collect(sent).text for k, sent in running)
    kernel.manager.signal_kernel(9)
    other.run(loop.format("left"))
    assert len(gateway.requests) == 40
