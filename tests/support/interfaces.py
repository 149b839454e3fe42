"""Every wire format and every way to call a chat, for tests that must hold on all of them."""

import asyncio

import pytest

from nbllm import Client, Provider
from tests.support.server import KEY

FORMATS = ["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"]


async def read_async(chat, *message, **options):
    return await chat.astream(*message, **options).wait()


WAYS = {
    "chat": lambda chat, *message, **options: chat.chat(*message, **options),
    "stream": lambda chat, *message, **options: chat.stream(*message, **options).result,
    "achat": lambda chat, *message, **options: asyncio.run(chat.achat(*message, **options)),
    "astream": lambda chat, *message, **options: asyncio.run(read_async(chat, *message, **options)),
}


@pytest.fixture(params=FORMATS)
def any_format(request, server):
    """A client whose provider `lab` is the scripted server."""
    return Client([Provider("lab", server.url, api_key=KEY, format=request.param)])


@pytest.fixture(params=WAYS)
def ask(request):
    return WAYS[request.param]
