"""A list of models that tells the user's choices from its own changes."""

import threading
from collections.abc import Callable, Sequence
from typing import Any


class Choices:
    """Wraps a `Select` or a `Dropdown`, which picks its first option whenever it gets new ones.

    That must never count as a choice, or a search could send a conversation to another provider.
    """

    def __init__(self, widget: Any, choose: Callable[[str], None]) -> None:
        self._widget, self._choose = widget, choose
        self._lock = threading.RLock()
        self._is_showing = False
        widget.observe(self._changed, "value")

    def show(self, options: Sequence[tuple[str, str]], value: str | None) -> None:
        """Offer these labels and values, and mark `value` if it is among them."""
        with self._lock, self._widget.hold_sync():
            self._is_showing = True
            try:
                self._widget.options = tuple(options)
                self._widget.value = next((name for _, name in options if name == value), None)
            finally:
                self._is_showing = False

    def mark(self, value: str | None) -> None:
        """Move the mark among the present options."""
        with self._lock:
            self.show(self._widget.options, value)

    def _changed(self, change: Any) -> None:
        with self._lock:
            if change.new is not None and not self._is_showing:
                self._choose(change.new)
