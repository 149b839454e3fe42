"""nbllm, its peers and bare httpx, in real kernels against one server. Contenders take turns."""

import json
import platform
import sys
from contextlib import ExitStack
from statistics import median

import psutil

from benchmarks import server
from benchmarks.answers import markdown, words
from benchmarks.kernels import figure_from, fresh_kernel, print_row, print_titles, seconds_of
from benchmarks.run import PEERS_FOLDER
from scripts.environment import python_in

ROUNDS = 5
LIVE_CHARACTERS = 12_000
CHATLAS = "chatlas.ChatOpenAICompletions(base_url={url!r}, api_key='x', model='m')"
# How each loads, and how it then shows an answer in a cell.
CELLS = {
    "Nbllm": ("%load_ext nbllm", "%%chat\n{prompt}"),
    "Chatlas": ("import chatlas", CHATLAS + ".chat({prompt!r});"),
    "%%ai": (
        "%load_ext jupyter_ai_magic_commands",
        "%%ai openai/gpt-4o --api-base {url}\n{prompt}",
    ),
}


def kernel_for(name, url):
    if name.startswith("Nbllm"):
        return fresh_kernel(url, sys.executable)
    return fresh_kernel(url, python_in(PEERS_FOLDER), OPENAI_API_KEY="x", OPENAI_BASE_URL=url)


def report(job, figures, *, more_is_better=False):
    ours = median(figures["Nbllm"])
    others = {name: median(values) for name, values in figures.items() if name != "Nbllm"}
    ours_async = others.pop("NbllmAsync", "")
    ratios = (
        f"{name} {value:,.4g} ({ours / value if more_is_better else value / ours:.3g}×)"
        for name, value in others.items()
    )
    print_row(job, ours, ours_async, ", ".join(ratios))
    sys.stdout.flush()


def first_answers(url):
    loads, firsts, memory = ({name: [] for name in CELLS} for _ in range(3))
    for _ in range(ROUNDS):
        for name, (load, ask) in CELLS.items():
            with kernel_for(name, url) as kernel:
                loads[name].append(seconds_of(kernel.run(load)) * 1000)
                cell = kernel.run(ask.format(url=url, prompt="job:words:5"))
                assert words(5).strip() in str(cell.outputs), cell.outputs
                firsts[name].append(loads[name][-1] + seconds_of(cell) * 1000)
                memory[name].append(psutil.Process(kernel.pid).memory_info().rss / 1e6)
    report("Load, ms", loads)
    report("Load to the end of the first answer, ms", firsts)
    report("Kernel memory then, MB", memory)


def live_answers(url):
    sent, cpu = {}, {}
    for name in ("Nbllm", "Chatlas"):
        load, ask = CELLS[name]
        sent[name], cpu[name] = [], []
        with kernel_for(name, url) as kernel:
            kernel.run(f"import time\n{load}")
            kernel.run(ask.format(url=url, prompt="job:live:400"))
            for attempt in range(3):
                before = figure_from(kernel, "time.process_time()")
                cell = kernel.run(
                    ask.format(url=url, prompt=f"{attempt} job:live:{LIVE_CHARACTERS}")
                )
                cpu[name].append(figure_from(kernel, "time.process_time()") - before)
                sent[name].append(len(json.dumps(cell.messages, default=str)) / 1000)
                last_step = markdown(LIVE_CHARACTERS).rpartition("## ")[2].partition("\n")[0]
                assert last_step in str(cell.outputs)
    report("12 KB shown live: kB to the browser", sent)
    report("12 KB shown live: kernel CPU, s", cpu)


def race(url, job, measure, names, wire="openai-chat", **options):
    with ExitStack() as stack:
        kernels = {}
        for name in ("Nbllm", "NbllmAsync", *names):
            kernels[name] = stack.enter_context(kernel_for(name, url))
            kernels[name].run(f"from benchmarks.contenders import *\nit = {name}({wire!r})")
            kernels[name].run(f"await {measure}")  # Warm up.
        figures = {name: [] for name in kernels}
        for _ in range(ROUNDS):
            for name, kernel in kernels.items():
                figures[name].append(figure_from(kernel, f"await {measure}"))
    report(job, figures, **options)


def main():
    print(f"\nPython {platform.python_version()}, {platform.machine()}, {psutil.cpu_count()} cores")
    print_titles("Job", "nbllm", "async", "Others, and how many times better nbllm is")
    with server.running() as url:
        first_answers(url)
        for wire, names in {
            "openai-chat": ["OpenAI", "Chatlas"],
            "anthropic": ["Anthropic"],
            "gemini": ["Gemini"],
            "ollama": ["Ollama"],
        }.items():
            race(url, f"A delta on {wire}, µs", "microseconds_a_delta(it)", [*names, "Httpx"], wire)
        race(url, "A warm call, ms", "milliseconds_a_call(it)", ["OpenAI", "Chatlas", "Httpx"])
        live_answers(url)
        for width in (64, 256):
            job, measure = f"`map`, {width} at once, rows/s", f"rows_a_second(it, {width})"
            race(url, job, measure, ["OpenAI", "Chatlas"], more_is_better=True)
