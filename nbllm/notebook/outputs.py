"""What a cell printed and displayed, kept within bounds for `--context` and `--figure`."""

import sys
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

KEPT_CHARACTERS = 4000
KEPT_IMAGES = 8
KEPT_FIGURES = 8


class Outputs:
    """One run's output: the start and the end of its text, and its last images as PNG."""

    def __init__(self) -> None:
        self.head = self.tail = ""
        self.length = self.image_count = 0
        self.images: deque[str | bytes] = deque(maxlen=KEPT_IMAGES)

    def write(self, text: str) -> None:
        """Add printed text."""
        self.length += len(text)
        if room := KEPT_CHARACTERS - len(self.head):
            self.head += text[:room]
        self.tail = (self.tail + text[max(room, len(text) - KEPT_CHARACTERS) :])[-KEPT_CHARACTERS:]

    def show(self, bundle: Mapping[str, Any]) -> None:
        """Add a displayed value."""
        if image := bundle.get("image/png"):
            self.images.append(image)
            self.image_count += 1
        elif text := bundle.get("text/markdown") or bundle.get("text/plain"):
            self.write(f"{text}\n")


class Recorder:
    """Copies output into the running cell's `Outputs`, and remembers the last figures.

    A figure is kept as the PNG that was shown, so that its data can be freed.
    """

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell: Any = shell
        self._outputs: Outputs | None = None
        self._hooks, self._cell_hooks = ExitStack(), ExitStack()
        self.figures: deque[Any] = deque(maxlen=KEPT_FIGURES)

    def install(self) -> None:
        """Start to watch what is displayed."""
        _observe(self._hooks, self._shell.display_formatter, "format", self._formatted)

    def uninstall(self) -> None:
        """Leave the shell as it was."""
        self.stop()
        self._hooks.close()

    def start(self, outputs: Outputs) -> None:
        """Record a cell. IPython's own history misses what a cell with `await` prints."""
        self._outputs = outputs
        for stream in (sys.stdout, sys.stderr):
            _observe(self._cell_hooks, stream, "write", self._written)

    def stop(self) -> None:
        """End the cell's recording."""
        self._outputs = None
        self._cell_hooks.close()

    def _written(self, text: Any, _: object) -> None:
        shell = self._shell
        is_echo = shell.displayhook.is_active or getattr(shell, "showing_traceback", False)
        if self._outputs and isinstance(text, str) and not is_echo:
            self._outputs.write(text)

    def _formatted(self, value: Any, result: tuple[Mapping[str, Any], Any]) -> None:
        if self._outputs:
            self._outputs.show(result[0])
        if (figures := sys.modules.get("matplotlib.figure")) and isinstance(value, figures.Figure):
            self.figures.append(result[0].get("image/png") or value)


def _observe(undo: ExitStack, owner: Any, method: str, hear: Callable[[Any, Any], None]) -> None:
    """Until `undo` closes, tell `hear` each call's first argument and result."""
    original, was_own = getattr(owner, method), method in vars(owner)

    def observed(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        hear(next(iter(arguments), None), result)
        return result

    def restore() -> None:
        if vars(owner).get(method) is not observed:  # Someone has wrapped or replaced ours.
            return
        if was_own:
            setattr(owner, method, original)
        else:
            delattr(owner, method)

    setattr(owner, method, observed)
    undo.callback(restore)
