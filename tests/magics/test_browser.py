"""The magics in JupyterLab, where cell ids and deletions come from the real front end."""

import json
from pathlib import Path

QUICKSTART = Path(__file__).parents[2] / "notebooks" / "quickstart.ipynb"


def test_turns_follow_cells_and_restart_and_run_all_is_free(lab, gateway):
    lab.open("%load_ext nbllm", "%%chat\nfirst", "%%chat\nsecond", "%%chat\nthird")
    lab.run_all()
    lab.edit(1, "%%chat\nfirst, edited")
    lab.run(1)
    lab.delete(2)
    lab.run(lab.add("%chat and the fourth?"))
    assert gateway.requests[-1].turns == [
        ("user", "first, edited"),
        ("assistant", "answer 4"),
        ("user", "third"),
        ("assistant", "answer 3"),
        ("user", "and the fourth?"),
    ]

    lab.restart_and_run_all()
    answers, asked = [lab.text(n).splitlines()[0] for n in (1, 2, 3)], len(gateway.requests)
    lab.restart_and_run_all()
    assert [lab.text(n).splitlines()[0] for n in (1, 2, 3)] == answers
    assert len(gateway.requests) == asked


def test_a_failure_stops_run_all_and_fix_adds_a_cell(lab, gateway):
    gateway.script("It is a typo.\n```python\nprint(1)\n```")
    lab.open("%load_ext nbllm", "%chat --nope Hi", "prnt(1)", "%fix")
    lab.run_all()
    assert lab.text(1).strip().startswith("There is no option --nope.")
    assert lab.text(2) == ""
    lab.run(2, 3)
    assert lab.sources()[-1] == "print(1)"
    assert lab.text(4) == ""


def test_the_quickstart_remembers_and_its_saved_file_needs_no_kernel(local_model, lab):
    cells = json.loads(QUICKSTART.read_text("utf-8"))["cells"]
    lab.open(*["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"][:3])
    lab.context.set_default_timeout(300_000)
    lab.run_all()
    assert "penguin" in lab.text(2).lower()
    saved = lab.save()
    assert "widgets" not in saved["metadata"]
    for cell in saved["cells"][1:]:
        shown = "".join(
            line for output in cell["outputs"] for line in output["data"].get("text/html", "")
        )
        assert "SmolLM2-360M-Instruct (small)" in shown
