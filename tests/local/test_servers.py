import dataclasses
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from nbllm import ConfigError
from tests.local.driver import answers, children, has_ended, post, serve, start_serving
from tests.local.tiny_model import split
from tests.support.server import KEY, wait_until


def test_many_requests_share_one_server(tiny):
    servers = {future.result() for future in [start_serving(tiny) for _ in range(64)]}
    notices = []
    assert servers == {serve(tiny, notices.append)}
    assert notices == []
    assert len(children("engine")) == 1
    assert answers(servers.pop())


def test_the_server_is_private_and_sees_no_keys(tiny, monkeypatch):
    for name in ("OPENAI_API_KEY", "HF_TOKEN", "ODDLY_NAMED"):
        monkeypatch.setenv(name, KEY)
    server = serve(tiny)
    [engine] = children("engine")
    visible = repr([server, engine.cmdline(), engine.environ()])
    assert KEY not in visible
    assert server.api_key not in visible
    assert {socket.laddr.ip for socket in engine.net_connections()} == {"127.0.0.1"}
    assert post(dataclasses.replace(server, api_key="wrong")).status_code == 401


def test_a_dead_server_is_started_again(tiny):
    first = serve(tiny)
    [engine] = children("engine")
    engine.kill()
    wait_until(lambda: not psutil.pid_exists(engine.pid))
    assert serve(tiny) != first
    assert answers(serve(tiny))


def test_a_changed_file_is_loaded_again(tiny):
    first = serve(tiny)
    os.utime(tiny, (1, 1))
    assert serve(tiny) != first


def test_a_third_model_replaces_the_least_used_once_that_has_answered(tiny):
    second, third = (shutil.copy(tiny, tiny.with_name(name)) for name in ("b.gguf", "c.gguf"))
    kept, leaving = serve(tiny), serve(second)
    serve(tiny)
    with ThreadPoolExecutor() as threads:
        replies = threads.map(lambda _: post(leaving, max_tokens=1500, ignore_eos=True), range(3))
        assert answers(serve(third))
    assert [reply.json()["usage"]["completion_tokens"] for reply in replies] == [1500] * 3
    assert len(children("engine")) == 2
    assert serve(tiny) == kept


def test_a_split_model_loads_from_any_part_and_names_a_missing_one(tiny):
    first, second = split(tiny, tiny.with_name("big model é.gguf"))
    server = serve(second)
    assert server.model == second.name
    assert answers(server)
    second.unlink()
    with pytest.raises(ConfigError, match="00002-of-00002"):
        serve(first)


@pytest.mark.parametrize("kept_bytes", [0, 100, 20_000])
def test_a_damaged_file_gets_a_short_error(tiny, kept_bytes):
    tiny.write_bytes(tiny.read_bytes()[:kept_bytes])
    with pytest.raises(ConfigError, match=r"tiny\.gguf could not be loaded") as caught:
        serve(tiny)
    assert len(str(caught.value).splitlines()) <= 4
    assert "Traceback" not in str(caught.value)


def test_a_projector_that_does_not_fit_is_named(tiny):
    shutil.copy(tiny, tiny.with_name("mmproj-tiny.gguf"))
    with pytest.raises(ConfigError, match=r"with the vision projector mmproj-tiny\.gguf"):
        serve(tiny)


def test_a_prompt_past_the_window_is_an_error(tiny, monkeypatch):
    monkeypatch.setenv("NBLLM_LOCAL_CONTEXT", "lots")
    with pytest.raises(ConfigError, match="NBLLM_LOCAL_CONTEXT must be a whole number"):
        serve(tiny)
    monkeypatch.setenv("NBLLM_LOCAL_CONTEXT", "256")
    assert post(serve(tiny), "x" * 300).json()["error"]["type"] == "exceed_context_size_error"


def test_a_template_with_no_place_for_tools_is_reported(tiny):
    assert not serve(tiny).takes_tools


def test_files_in_the_notebooks_folder_are_not_imported(tiny, monkeypatch):
    tiny.with_name("xllamacpp.py").write_text("raise SystemExit")
    monkeypatch.chdir(tiny.parent)
    assert answers(serve("tiny.gguf"))


def test_the_server_ends_with_a_killed_kernel_though_its_fork_lives(tiny, start_python):
    kernel = start_python(f"""
import os
serve({str(tiny)!r})
if os.fork() == 0:
    print("forked")
os.read(0, 1)""")
    assert kernel.stdout.readline() == "forked\n"
    [engine] = children("engine", kernel.pid)
    [fork] = set(psutil.Process(kernel.pid).children()) - {engine}
    kernel.kill()
    wait_until(lambda: has_ended(engine))
    assert not has_ended(fork)


def test_a_fork_gets_its_own_server_and_leaves_its_parents(tiny, start_python):
    kernel = start_python(f"""
import os
ours = serve({str(tiny)!r})
if os.fork() == 0:
    print(answers(serve({str(tiny)!r})))
    raise SystemExit
os.wait()
print(answers(ours))""")
    assert kernel.stdout.read().split() == ["True", "True"]


def test_an_interrupt_of_the_kernel_spares_the_server(tiny, start_python):
    kernel = start_python(f"""
import time
server = serve({str(tiny)!r})
try:
    print("up")
    time.sleep(100)
except KeyboardInterrupt:
    time.sleep(0.3)
    print(answers(server))""")
    assert kernel.stdout.readline() == "up\n"
    os.killpg(kernel.pid, signal.SIGINT)
    assert kernel.stdout.readline() == "True\n"


def test_a_missing_system_library_is_named(tiny, monkeypatch):
    tiny.with_name("xllamacpp.py").write_text("raise ImportError('libgomp.so.1: not found')")
    monkeypatch.syspath_prepend(tiny.parent)
    with pytest.raises(ConfigError, match=r"\Allama\.cpp cannot run here: libgomp\.so\.1"):
        serve(tiny)
