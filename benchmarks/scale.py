"""Every feature at its usual size and at ten times that, and the embedded model's start."""

import ast

from benchmarks import server
from benchmarks.kernels import fresh_kernel, print_row, print_titles, seconds_of


def value_of(kernel, expression):
    cell = kernel.collect(kernel.send(f"value = {expression}"), timeout=600)
    assert cell.ok, cell.text[-3000:]
    return ast.literal_eval(kernel.value("repr(value)"))


def main():
    print_titles("Size of", "Size", "ms", "ms at 10×", "Growth", "MB added", "MB added at 10×")
    with server.running() as url:
        with fresh_kernel(url) as kernel:
            kernel.run("%load_ext nbllm\nfrom benchmarks.features import *")
            for title, size in value_of(kernel, "{t: job[1] for t, job in JOBS.items()}").items():
                (usual, usual_memory), (large, large_memory) = (
                    value_of(kernel, f"await milliseconds_and_megabytes({title!r}, {times})")
                    for times in (1, 10)
                )
                print_row(
                    title, size, usual, large, f"{large / usual:.1f}×", usual_memory, large_memory
                )
        for _ in range(2):  # The first run may have to download the model.
            with fresh_kernel(url) as kernel:
                kernel.run("%load_ext nbllm")
                cell = kernel.run("%chat -m local --max-tokens 1 Hello")
        print(f"\nThe embedded model's start, to its first token: {seconds_of(cell):.1f} s")
