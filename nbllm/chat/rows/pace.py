"""The pace that all workers share.

A 429 pauses them all and halves the requests in flight. Each success wins a little back.
"""

import asyncio
from collections import deque
from time import monotonic

RECOVERY_PER_ROW = 0.25


class Pace:
    """Places for requests in flight. A request that was turned away gets the next free one."""

    def __init__(self, concurrency: int) -> None:
        self._ceiling = concurrency
        self._limit = float(concurrency)
        self._taken = 0
        self._resume_at = 0.0
        self._slowed_at = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_slowed(self) -> bool:
        """Whether the provider's rate limit still holds some workers back."""
        return self._limit < self._ceiling or self._timer is not None

    async def enter(self, *, is_retry: bool) -> float:
        """Wait for a place. The time that this returns goes to `slow_down`."""
        if self._waiting or not self._has_room():
            place = asyncio.get_running_loop().create_future()
            (self._waiting.appendleft if is_retry else self._waiting.append)(place)
            self._admit()
            await place
        else:
            self._taken += 1
        return monotonic()

    def leave(self, *, succeeded: bool) -> None:
        """Give a place back."""
        self._taken -= 1
        if succeeded:
            self._limit = min(self._limit + RECOVERY_PER_ROW, self._ceiling)
        self._admit()

    def slow_down(self, sent_at: float, delay: float) -> None:
        """Obey a 429. Requests that were already in flight together count as one."""
        now = monotonic()
        if sent_at >= self._slowed_at:
            self._limit = max(self._limit / 2, 1)
            self._slowed_at = now
        self._resume_at = max(self._resume_at, now + delay)
        self._admit()

    def _has_room(self) -> bool:
        return self._taken + 1 <= self._limit and not self._timer

    def _admit(self) -> None:
        if not self._timer and (pause := self._resume_at - monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(pause, self._end_pause)
        while self._waiting and self._has_room():
            if not (place := self._waiting.popleft()).done():
                self._taken += 1
                place.set_result(None)

    def _end_pause(self) -> None:
        self._timer = None
        self._admit()
