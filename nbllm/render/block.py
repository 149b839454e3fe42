"""A part of an output, in the two forms that a notebook saves."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from nbllm.render import style
from nbllm.render.text import plain, printable

_CODE_SPAN = re.compile(r"`([^`\n]+)`")


class Block(NamedTuple):
    """Safe HTML, and the same content as text."""

    html: str = ""
    text: str = ""


def joined(blocks: Iterable[Block]) -> Block:
    """The blocks one below another."""
    blocks = list(blocks)
    return Block(
        "".join(block.html for block in blocks),
        "\n\n".join(block.text for block in blocks if block.text),
    )


def line(text: str, css: str = style.QUIET) -> Block:
    """A line of our own words, which may quote anyone's."""
    html = _CODE_SPAN.sub(rf'<code style="{style.INLINE_CODE}">\1</code>', plain(text))
    html = html.replace("\n", "<br>")
    return Block(f'<div style="{style.ROW};{css}">{html}</div>', printable(text))


def progress_bar(done: int, total: int, label: str) -> Block:
    """A bar, which a screen reader calls by our `label`."""
    css = f"width:320px;max-width:100%;{style.ROW}"
    return Block(
        f'<progress aria-label="{label}" value="{done}" max="{total}" style="{css}"></progress>'
    )


def aside(html: str) -> str:
    """Content set off by a rule down its side."""
    return f'<div style="{style.ASIDE};opacity:0.8">{html}</div>'


def folded(summary: str, html: str, *, is_open: bool = False) -> str:
    """Content that opens at a click on its summary. Both are HTML."""
    return (
        f'<details style="{style.ROW}"{" open" * is_open}>'
        f'<summary style="{style.SUMMARY};{style.QUIET}">{summary}</summary>{aside(html)}</details>'
    )
