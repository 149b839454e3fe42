"""Have a real vision model describe a matplotlib figure that `%%chat` sends from a real kernel.

It needs a GGUF vision model with its mmproj file beside it. docs/local.md shows how to make
SmolVLM's. Run it where nbllm, its extra `local` and the group `notebooks` are installed.
"""

import argparse
import os
import sys
from pathlib import Path

from nbformat.v4 import new_code_cell, new_notebook
from run_notebook import output_text, run_notebook

# The titles reach the model only as pixels, so it cannot pass without seeing the figures.
TITLES = ["Bicycle sales", "Rainfall in Lisbon"]
FIGURE = """\
from matplotlib.figure import Figure
fig = Figure(figsize=(5, 4))
axes = fig.subplots()
axes.bar(["2022", "2023", "2024"], [3, 5, 9])
axes.set_title("{title}");"""
QUESTION = """\
%%chat --model "local/{file}" --attach fig --new --fresh --temperature 0 --max-tokens 80
Describe this chart."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the model's .gguf file")
    model = parser.parse_args().model
    os.environ["NBLLM_STORE"] = "off"
    sources = ["%load_ext nbllm"]
    for title in TITLES:
        sources += [FIGURE.format(title=title), QUESTION.format(file=model.name)]
    notebook = new_notebook(cells=list(map(new_code_cell, sources)))
    run_notebook(notebook, model.parent)
    for title, cell in zip(TITLES, notebook.cells[2::2], strict=True):
        if title.lower() not in " ".join(map(output_text, cell.outputs)).lower():
            sys.exit(f"The model did not read the title {title!r}.")
    print("The model saw both figures.")


if __name__ == "__main__":
    main()
