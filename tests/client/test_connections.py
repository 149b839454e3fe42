"""Connections, proxies and certificates."""

import asyncio
import os
import socket
import ssl
import subprocess
import sys
import threading

import pytest
import trustme

from nbllm import APIError, Client, ConfigError, Provider, StreamError
from nbllm.client import http
from tests.client.calling import Caller, ask
from tests.support.replies import Say, sse
from tests.support.server import Raw, wait_until

HOST = "models.test"


@pytest.fixture(autouse=True)
def own_network(monkeypatch):
    """No settings of the user's, and a name that is not loopback's but leads there."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in http.CERTIFICATE_VARIABLES:
            monkeypatch.delenv(name)
    look_up = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *rest, **named: look_up("127.0.0.1", *rest, **named)
    )


def client_at(url):
    return Client([Provider("lab", url)], max_retries=0)


def test_calls_in_turn_share_a_connection(server):
    used = set()
    server.default = lambda _: used.update(server.connections) or "fine"
    caller = Caller(server, "openai-chat")
    caller.call()
    list(caller.stream())
    asyncio.run(Caller(server, "openai-chat").client.acall(caller.request()))
    assert len(used) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_ends_quietly_and_its_child_leaves_its_connection_alone(gateway):
    script = (
        "import nbllm, os, sys\n"
        "chat = nbllm.Chat(client=nbllm.Client(idle_timeout=10, max_retries=0))\n"
        "chat.chat('x' * 2**21)\n"
        "if not os.fork():\n"
        "    chat.chat('child')\n"
        "    sys.exit()\n"
        "os.wait()\n"
        "print(chat.chat('parent'))"
    )
    command = [sys.executable, "-Wd::ResourceWarning", "-Wi::DeprecationWarning", "-c", script]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("answer 3\n", "")


@pytest.mark.parametrize("ending", [b"", b"not a chunk's size\r\n"])
def test_all_that_came_before_a_break_is_kept(server, ending):
    events = b"".join(sse({"choices": [{"delta": {"content": "word "}}]}) for _ in range(20_000))

    def answer(_):
        [connection] = server.connections
        head = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
        connection.sendall(b"%s%x\r\n%s\r\n" % (head, len(events), events))
        if ending:
            wait_until(lambda: len(stream.content) == 100_000)
            connection.sendall(ending)
        return Raw(status=None, end="stall" if ending else "close")

    server.script(answer)
    stream = Caller(server, "openai-chat", max_retries=0, idle_timeout=60).stream()
    with pytest.raises(StreamError, match="cut off") as broken:
        list(stream)
    assert broken.value.partial.content == "word " * 20_000


def test_a_connection_that_the_server_closed_costs_no_retry(server):
    client = client_at(server.url)
    ask("lab/m", client)
    next(iter(server.connections)).shutdown(socket.SHUT_RDWR)
    wait_until(lambda: not server.connections)
    assert ask("lab/m", client).content == "answer 2"


def test_a_connection_that_is_closed_just_after_a_stream_costs_no_retry(server):
    caller = Caller(server, "openai-chat", max_retries=0)
    server.script("first", Raw(status=None, end="close"), "second")
    assert [caller.stream().result.content for _ in range(2)] == ["first", "second"]


def test_many_calls_are_in_flight_at_once(server):
    caller, everyone = Caller(server, "openai-chat"), threading.Barrier(120, timeout=60)
    server.default = lambda request: (everyone.wait(), Say(request.prompt))[1]

    async def run():
        return await asyncio.gather(
            *(caller.client.acall(caller.request(str(n))) for n in range(120))
        )

    assert [result.content for result in asyncio.run(run())] == [str(n) for n in range(120)]


def test_a_proxy_is_used_for_all_but_loopback_and_no_proxy(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url.removeprefix("http://"))
    remote = f"http://{HOST}:{server.server_port}"
    ask("lab/m", client_at(remote))
    ask("lab/m", client_at(server.url))
    monkeypatch.setenv("NO_PROXY", "10.0.0.0/8, .test")
    ask("lab/m", client_at(remote))
    paths = [request.path for request in server.requests]
    assert paths == [f"{remote}/chat/completions", "/chat/completions", "/chat/completions"]


def test_a_broken_proxy_is_named_without_its_password(closed_port, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", closed_port.replace("//", "//me:hunter2@"))
    with pytest.raises(APIError, match="through the proxy") as down:
        ask("lab/m", client_at(f"https://{HOST}"))
    monkeypatch.setenv("HTTPS_PROXY", "ftp://me:hunter2@localhost")
    with pytest.raises(ConfigError, match="HTTPS_PROXY") as invalid:
        ask("lab/m", client_at(f"https://{HOST}"))
    assert "hunter2" not in f"{down.value} {invalid.value}"


@pytest.fixture
def certificate(server, tmp_path):
    """The file of a company's own certificate, with which the server now speaks TLS."""
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    accept = server.get_request

    def accept_securely():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    server.get_request = accept_securely
    authority.cert_pem.write_to_path(path := tmp_path / "company.pem")
    return str(path)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_companys_certificate_is_trusted_once_it_is_named(
    server, certificate, monkeypatch, variable
):
    client = Client([Provider("lab", server.url.replace("http", "https"))])
    with pytest.raises(APIError, match="SSL_CERT_FILE"):
        ask("lab/m", client)
    monkeypatch.setenv(variable, f"{certificate}.missing")
    with pytest.raises(ConfigError, match=variable):
        ask("lab/m", client)
    monkeypatch.setenv(variable, certificate)
    assert ask("lab/m", client).content == "answer 1"
