import shutil
import subprocess
import sys

import pytest

from nbllm.local.convert import convert
from tests.local.driver import children
from tests.local.hub import Hub
from tests.local.tiny_model import publisher_files
from tests.support.server import wait_until


@pytest.fixture(autouse=True)
def no_servers(monkeypatch):
    """Each test starts with no server running, and leaves none."""

    def end_all():
        for engine in children("engine"):
            engine.kill()
            # It loses its command line before its last thread has ended, so wait for its reaping.
            wait_until(lambda engine=engine: not engine.is_running())

    monkeypatch.setenv("NBLLM_LOCAL_THREADS", "1")
    end_all()
    yield
    end_all()


@pytest.fixture(scope="session")
def tiny_original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    for name, content in publisher_files().items():
        (folder / name).write_bytes(content)
    convert(folder, folder / "tiny.gguf", lambda _: None)
    return folder / "tiny.gguf"


@pytest.fixture
def tiny(tiny_original, tmp_path):
    return shutil.copy(tiny_original, tmp_path / "tiny.gguf")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setenv("NBLLM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hub(cache, tmp_path, monkeypatch, tiny_original):
    """A hub with a tiny stand-in for the starter, and with `lab/tiny-GGUF`."""
    hub = Hub()
    hub.repos["HuggingFaceTB/SmolLM2-360M-Instruct"] = publisher_files()
    hub.repos["lab/tiny-GGUF"] = {"tiny-Q8_0.gguf": tiny_original.read_bytes(), "README.md": b"Hi"}
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    yield hub
    hub.stop()


@pytest.fixture
def start_python():
    """Runs code in a process of its own group, as a kernel is. `serve` is defined there."""
    processes = []

    def start(code):
        command = [sys.executable, "-uc", f"from tests.local.driver import *\n{code}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, start_new_session=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
