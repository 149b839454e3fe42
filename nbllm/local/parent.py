"""The process that started this one, as a `Child` program sees it."""

import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from nbllm.core.errors import NbllmError
from nbllm.local.child import REPORT_MARK


class Parent:
    """Takes the parent's order, reports to it, and ends this process when it lets go."""

    def __init__(self) -> None:
        self.order: dict[str, Any] = json.loads(sys.stdin.readline())
        self.asked_to_finish = threading.Event()
        self.tidy_up: Callable[[], None] = lambda: None

    def run(self, program: "Callable[[Parent], None]") -> NoReturn:
        """Run the program, and report its failure."""
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            program(self)
        except NbllmError as error:
            self.report(error=str(error))
        except Exception as error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        finally:
            self._exit()

    def report(self, **fields: object) -> None:
        """Send a `result`, an `error`, or the fields of a progress notice."""
        sys.stdout.buffer.write(f"{REPORT_MARK}{json.dumps(fields)}\n".encode())
        sys.stdout.buffer.flush()

    def _watch(self) -> None:
        for _ in sys.stdin:
            self.asked_to_finish.set()
        self._exit()

    def _exit(self) -> NoReturn:
        try:
            self.tidy_up()
        finally:
            os._exit(0)  # An orderly exit would wait for downloads and for llama.cpp's threads.
