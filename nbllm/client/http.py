"""HTTP: connections, proxies and certificates. No redirect is followed, since keys would go along.

One shared pool slows to a crawl with dozens of calls at once. So each request in flight leases a
transport of its own, with one connection, and returns it for the next.
"""

import asyncio
import ipaddress
import os
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import cache, lru_cache
from typing import NamedTuple
from weakref import WeakSet

import httpx2

from nbllm.core.errors import ConfigError
from nbllm.formats.faults import BrokenReplyError

CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 30
MAX_BODY_BYTES = 128 * 2**20
CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")

_HEADERS = {"user-agent": "nbllm", "accept": "*/*", "accept-encoding": "gzip"}
_EXTENSIONS = {"timeout": {"connect": CONNECT_SECONDS}}
_LIMITS = httpx2.Limits(max_connections=1, keepalive_expiry=KEEP_ALIVE_SECONDS)

# A transport belongs to its loop, so a forked child never touches its parent's connections.
_Place = tuple[asyncio.AbstractEventLoop, str, str | None, ssl.SSLContext]
_idle: dict[_Place, dict[httpx2.AsyncHTTPTransport, asyncio.TimerHandle]] = {}
_after_stream: WeakSet[httpx2.AsyncHTTPTransport] = WeakSet()
_closing: set[asyncio.Task[None]] = set()


class HttpRequest(NamedTuple):
    """A POST if it has a body, otherwise a GET."""

    url: str
    headers: Mapping[str, str]
    body: bytes | None

    def __repr__(self) -> str:
        return f"<HttpRequest to {self.url.partition('?')[0]}>"


class UnreachableError(Exception):
    """No connection was made. `attempts` is how many more are worth making, if few."""

    def __init__(self, text: str, attempts: int | None) -> None:
        super().__init__(text)
        self.attempts = attempts


class Response(NamedTuple):
    """A response whose body, decompressed and bounded, is still to be read."""

    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]


@asynccontextmanager
async def exchange(request: HttpRequest) -> AsyncIterator[Response]:
    """Send a request. The connection is closed on leaving, unless the body was read to its end."""
    url, origin, is_local = _parse(request.url)
    proxy = None if is_local else _proxy_for(url)
    place = (asyncio.get_running_loop(), origin, proxy, _tls_context(url.scheme))
    transport = _lease(place)
    read_to_end = False

    async def chunks(response: httpx2.Response) -> AsyncGenerator[bytes, None]:
        nonlocal read_to_end
        size = 0
        async with aclosing(response.aiter_bytes()) as body:
            async for chunk in body:
                if (size := size + len(chunk)) > MAX_BODY_BYTES:
                    raise BrokenReplyError(f"is over {MAX_BODY_BYTES >> 20} MiB", transient=False)
                yield chunk
        read_to_end = True

    try:
        response = await _send(transport, _prepare(url, request))
        async with aclosing(chunks(response)) as body:
            yield Response(response.status_code, response.headers, body)
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        raise _unreachable(error, proxy, is_local) from None
    except (httpx2.RequestError, ssl.SSLError) as error:
        raise BrokenReplyError(
            f"was cut off: {str(error).rstrip('.') or 'connection reset'}"
        ) from None
    finally:
        if read_to_end:
            _release(place, transport)
        else:
            await asyncio.shield(_close(transport))


async def _send(transport: httpx2.AsyncHTTPTransport, request: httpx2.Request) -> httpx2.Response:
    response = None
    if transport in _after_stream:
        # llama.cpp closes a connection just after a stream, unannounced, so the request can be
        # lost on the way. The transport then opens another.
        _after_stream.remove(transport)
        with suppress(httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError):
            response = await transport.handle_async_request(request)
    response = response or await transport.handle_async_request(request)
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        _after_stream.add(transport)
    return response


def _prepare(url: httpx2.URL, request: HttpRequest) -> httpx2.Request:
    headers = {"host": url.netloc.decode(), **_HEADERS}
    if request.body is not None:
        headers |= {"content-type": "application/json", "content-length": str(len(request.body))}
    return httpx2.Request(
        "GET" if request.body is None else "POST",
        url,
        headers={**headers, **request.headers},
        stream=httpx2.ByteStream(request.body or b""),
        extensions=_EXTENSIONS,
    )


def _lease(place: _Place) -> httpx2.AsyncHTTPTransport:
    if idle := _idle.get(place):
        transport, expiry = idle.popitem()
        expiry.cancel()
        return transport
    _, _, proxy, context = place
    try:
        return httpx2.AsyncHTTPTransport(context, limits=_LIMITS, proxy=proxy)
    except ImportError:
        raise ConfigError("A SOCKS proxy is set. Run `pip install socksio` to use it.") from None
    except (ValueError, httpx2.InvalidURL):
        raise ConfigError("HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not a valid URL.") from None


def _release(place: _Place, transport: httpx2.AsyncHTTPTransport) -> None:
    def expire() -> None:
        del _idle[place][transport]
        if not _idle[place]:
            del _idle[place]
        _close(transport)

    _idle.setdefault(place, {})[transport] = place[0].call_later(KEEP_ALIVE_SECONDS, expire)


def _close(transport: httpx2.AsyncHTTPTransport) -> asyncio.Task[None]:
    _closing.add(task := asyncio.create_task(transport.aclose()))
    task.add_done_callback(_closing.discard)
    return task


@lru_cache(maxsize=256)
def _parse(text: str) -> tuple[httpx2.URL, str, bool]:
    try:
        url = httpx2.URL(text)
    except (httpx2.InvalidURL, UnicodeError):
        raise ConfigError(f"{text.partition('?')[0]} is not a valid URL.") from None
    is_local = url.host == "localhost" or url.host.endswith(".localhost")
    with suppress(ValueError):
        address = ipaddress.ip_address(url.host)
        is_local = address.is_loopback or address.is_unspecified
    return url, f"{url.scheme}://{url.host}:{url.port}", is_local


def _proxy_for(url: httpx2.URL) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _tls_context(scheme: str) -> ssl.SSLContext:
    if scheme != "https":
        return _unused_context()
    variable = next(filter(os.environ.get, CERTIFICATE_VARIABLES), "")
    return _trusting(variable, os.environ.get(variable))


@cache
def _unused_context() -> ssl.SSLContext:
    """A transport insists on one, and loading certificates takes longer than a call."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def _trusting(variable: str, path: str | None) -> ssl.SSLContext:
    try:
        if path is None or variable.startswith("SSL_"):  # httpx2 reads these two itself.
            return httpx2.create_ssl_context()
        return ssl.create_default_context(cafile=path)
    except OSError:
        raise ConfigError(
            f"{variable} names {path}, which is not a file of certificates."
        ) from None


def _unreachable(error: BaseException, proxy: str | None, is_local: bool) -> UnreachableError:
    text = str(error) or "no answer"
    if "certificate" in text.lower():
        return UnreachableError(f"{text}. To trust your company's, set SSL_CERT_FILE", 0)
    if "All connection attempts failed" in text:
        text = "no connection"
    return UnreachableError(
        f"{text}, through the proxy" if proxy else text, 1 if is_local else None
    )
