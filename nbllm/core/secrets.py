"""Keeping keys out of text."""

from collections.abc import Iterable

BLANK = "[key removed]"
# Local servers take dummies such as EMPTY or ollama, which are also ordinary words.
SHORTEST_KEY = 12


def blank_keys(text: str, keys: Iterable[str]) -> str:
    """`text` with each real key replaced by a marker."""
    for key in sorted(keys, key=len, reverse=True):
        if len(key) >= SHORTEST_KEY:
            text = text.replace(key, BLANK)
    return text
