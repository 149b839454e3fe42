"""A cell's outputs as slots to draw on."""

from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import DisplayHandle

from nbllm.render.block import Block


class Output:
    """One plain output, which appears when it is first drawn on."""

    def __init__(self) -> None:
        self._handle: Any = DisplayHandle()
        self._send: Any = self._handle.display

    def __call__(self, block: Block) -> None:
        # An output with empty text takes no room; one with no data at all makes nbconvert warn.
        data = {"text/plain": block.text} | ({"text/html": block.html} if block.html else {})
        self._send(data, raw=True)
        self._send = self._handle.update


def skip_as_cell_result(shell: InteractiveShell, drawn: object) -> None:
    """Keep an object that is already on the screen from being drawn again as this cell's value."""
    formatter: Any = shell.display_formatter
    printers = formatter.ipython_display_formatter.singleton_printers

    def skip(_: object) -> None:
        if not shell.displayhook.is_active:
            raise NotImplementedError  # An explicit `display` goes on to the usual formatters.

    def forget(_: object) -> None:
        printers.pop(id(drawn), None)
        shell.events.unregister("post_run_cell", forget)

    printers[id(drawn)] = skip
    shell.events.register("post_run_cell", forget)
