"""A program of ours in a process that ends when this one does. `parent` is its view of us.

Its input stays open for as long as it is wanted, and the system closes that however we end.
Threads do the waiting, because a kernel's event loop on Windows cannot start processes.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from nbllm.core.errors import SetupError
from nbllm.core.events import Emit, Notice

REPORT_MARK = "nbllm-report:"
GRACE_SECONDS = 1
# The first complaints give the cause, and the rest its effects.
LOG_LINES = 2
TRACEBACK_FRAME = ("Traceback", " ")
# A key can have any name, so the settings that may pass are listed, not those that may not.
SYSTEM_SETTINGS = (
    r"PATH|HOME|USER(NAME|PROFILE)?|SYSTEMROOT|WINDIR|(LOCAL)?APPDATA|TE?MP(DIR)?|LANG|CONDA_PREFIX"
    r"|PYTHON(HOME|UTF8|DONTWRITEBYTECODE)|(LC|LD|DYLD|XDG|OMP|OPENBLAS)_\w+"
)

_pipes: set[IO[bytes]] = set()


def _close_inherited_pipes() -> None:
    """Without this, a fork of the kernel would keep the kernel's children alive."""
    while _pipes:
        _pipes.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_pipes)


class Child:
    """Runs `nbllm.local.<program>` on an order, with the environment variables in `settings`."""

    def __init__(self, program: str, order: dict[str, Any], settings: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._reports: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self._log: list[str] = []
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"nbllm.local.{program}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=_environment(settings),
            # A kernel's interrupt goes to its whole process group.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._input = cast(IO[bytes], self._process.stdin)
        _pipes.add(self._input)
        self.send(order)
        threading.Thread(target=self._listen, name=f"nbllm-{program}", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: object) -> None:
        """Write it a line. One that has died is found out by `result`."""
        with suppress(OSError, ValueError):
            self._input.write(json.dumps(message).encode() + b"\n")
            self._input.flush()

    async def result(self, emit: Emit, failure: str) -> Any:
        """Pass on its progress until it gives its result. If it gives none, it is stopped."""
        try:
            while report := await self._reports.get():
                if "result" in report:
                    return report["result"]
                if "error" in report:
                    raise SetupError(report["error"])
                emit(Notice(kind="progress", **report))
            ending = f"Its process ended with status {self._process.returncode}."
            raise SetupError("\n".join([failure, *(self._log or [ending])]))
        except BaseException:
            self.stop()
            raise

    async def ended(self) -> None:
        """Return once it has ended."""
        while self.alive and await self._reports.get():
            pass

    def stop(self) -> None:
        """End it, leaving it a moment to tidy up."""
        self._close_input()
        killer = threading.Timer(GRACE_SECONDS, self._process.kill)
        killer.daemon = True
        killer.start()

    def _close_input(self) -> None:
        with suppress(OSError):
            self._input.close()
        _pipes.discard(self._input)

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as output:
            for line in output:
                logged, _, report = line.decode(errors="replace").partition(REPORT_MARK)
                if report:
                    self._deliver(json.loads(report))
                elif logged.strip() and not logged.startswith(TRACEBACK_FRAME):
                    self._log = [*self._log, logged.strip()][:LOG_LINES]
        self._process.wait()
        self._close_input()
        self._deliver(None)

    def _deliver(self, report: dict[str, Any] | None) -> None:
        with suppress(RuntimeError):  # The loop may have closed.
            self._loop.call_soon_threadsafe(self._reports.put_nowait, report)


def _environment(settings: str) -> dict[str, str]:
    wanted = re.compile(f"{SYSTEM_SETTINGS}|{settings}", re.IGNORECASE)
    # It imports from where we do, less the notebook's folder, where any name may be taken.
    paths = [*filter(None, sys.path), Path(__file__).parents[2]]
    passed = {name: value for name, value in os.environ.items() if wanted.fullmatch(name)}
    return passed | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
