"""Mixed calls with faults and interrupts, in a process whose resources are then counted."""

import asyncio
import gc
import json
import random
import signal
import sys
import threading

import psutil

from nbllm import Chat, Client, NbllmError, Provider

FORMATS = ["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"]
ROUNDS = 5


def text_of(number):
    return " ".join(f"w{number}.{n}" for n in range(6))


def read(chat, prompt, texts, interrupt):
    for delta in chat.stream(prompt):
        texts.append(delta.text)
        if interrupt:
            signal.raise_signal(signal.SIGINT)


async def read_async(chat, prompt, texts, interrupt):
    async for delta in chat.astream(prompt):
        texts.append(delta.text)
        if interrupt:
            asyncio.current_task().cancel()


def call(client, number, rng):
    """One call, checked. Gives how it ended."""
    fault = rng.choice(["none"] * 6 + ["429", "503", "close", "reset", "stall"])
    way = rng.choice(["stream", "astream"] + ["chat", "achat"] * (fault in ("none", "429", "503")))
    chat, texts = Chat(f"{rng.choice(FORMATS)}/m", client=client), []
    prompt, interrupt = f"soak {fault} {number}", fault == "stall"
    try:
        match way:
            case "chat":
                texts.append(chat.chat(prompt).content)
            case "achat":
                texts.append(asyncio.run(chat.achat(prompt)).content)
            case "stream":
                read(chat, prompt, texts, interrupt)
            case "astream":
                asyncio.run(read_async(chat, prompt, texts, interrupt))
    except (NbllmError, KeyboardInterrupt, asyncio.CancelledError) as error:
        assert fault in ("close", "reset", "stall"), error
        assert text_of(number).startswith("".join(texts))
        assert interrupt or error.partial.content == "".join(texts)
        assert chat.history == []
        return "interrupted" if interrupt else "failed"
    assert "".join(texts) == chat.history[1].text == text_of(number)
    return "answered"


def main(url, calls):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    client = Client([Provider(name, url, api_key="x", format=name) for name in FORMATS])
    rng, process, size = random.Random(0), psutil.Process(), calls // ROUNDS
    for start in range(0, calls, size):
        endings = {call(client, number, rng) for number in range(start, start + size)}
        gc.collect()
        counts = {
            "threads": threading.active_count(),
            "sockets": len(process.net_connections("all")),
        }
        counts |= {"objects": len(gc.get_objects()), "megabytes": process.memory_info().rss / 1e6}
        print(json.dumps(counts | {"endings": sorted(endings)}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
