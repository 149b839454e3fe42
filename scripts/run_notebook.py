"""Run a notebook without a browser, and print each cell with its outputs. The file is unchanged."""

import re
import sys
from pathlib import Path
from textwrap import indent

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


def output_text(output):
    if output.output_type == "error":
        return "\n".join(output.traceback)
    return output.text if output.output_type == "stream" else output.data.get("text/plain", "")


def print_source(cell, **_):
    print(indent(cell.source, "| ", lambda _: True), end="\n\n", flush=True)


def print_outputs(cell, **_):
    for text in filter(None, map(output_text, cell.outputs)):
        print(COLOUR_CODE.sub("", text).rstrip(), end="\n\n", flush=True)


def run_notebook(notebook, folder):
    """Run every cell, or exit at the one that fails."""
    config = Config({"KernelManager": {"transport_encryption": "auto"}})  # Or ipykernel warns.
    client = NotebookClient(
        notebook, config=config, on_cell_execute=print_source, on_cell_executed=print_outputs
    )
    try:
        client.execute(cwd=str(folder))
    except CellExecutionError:
        sys.exit("The cell above failed.")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")
    path = Path(sys.argv[1])
    run_notebook(nbformat.read(path, as_version=4), path.parent)
