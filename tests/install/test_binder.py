"""Binder's build steps, and then the quickstart as a visitor would run it."""

import shutil
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from scripts.environment import ROOT

BINDER_BYTES = 2_000_000_000
JUPYTER_SERVER_BYTES = 300_000_000
WEIGHTS_BYTES = 380_000_000


def memory_of_descendants(process):
    """The resident memory of the kernel and of the model's server."""
    total = 0
    with suppress(psutil.Error):
        for child in process.children(recursive=True):
            total += child.memory_info().rss
    return total


@pytest.mark.timeout(900)
@pytest.mark.xdist_group("real-models")
def test_the_quickstart_needs_no_key_no_download_and_under_2_gb(
    environment, tracked_files, tmp_path, closed_port
):
    home = tmp_path / "jovyan"
    for name in tracked_files:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, home / name)
    cache = {"NBLLM_CACHE": str(home / ".cache")}
    environment.run(home / "binder/postBuild", cwd=home, **cache)

    command = [environment.python, "scripts/run_notebook.py", "notebooks/quickstart.ipynb"]
    visit = environment.variables(HF_ENDPOINT=closed_port, NBLLM_LOCAL_THREADS="1", **cache)
    with (tmp_path / "shown").open("w") as shown:
        runner = psutil.Popen(command, cwd=home, env=visit, stdout=shown, stderr=subprocess.STDOUT)
    peak = 0
    while runner.poll() is None:
        peak = max(peak, memory_of_descendants(runner))
        time.sleep(0.05)

    shown = (tmp_path / "shown").read_text()
    print(f"Peak memory: {peak / 1e6:.0f} MB")
    assert runner.returncode == 0, shown
    assert "(small)" in shown
    assert WEIGHTS_BYTES < peak < BINDER_BYTES - JUPYTER_SERVER_BYTES
