"""Tables, as HTML and as aligned text."""

from collections.abc import Collection, Sequence
from typing import Any

from nbllm.render import style
from nbllm.render.block import Block
from nbllm.render.text import one_line, plain, printable

DASH = "–"
CELL_LENGTH = 120


def table(
    titles: Sequence[str], rows: Sequence[Sequence[Any]], numeric: Collection[str] = ()
) -> Block:
    """None shows as a dash and a `Block` as it is. Numbers, and `numeric` columns, align right."""
    cells = [[_cell(value) for value in row] for row in (titles, *rows)]
    at_right = [
        title in numeric or any(type(row[n]) in (int, float) for row in rows)
        for n, title in enumerate(titles)
    ]
    head, *body = (_html_row(row, at_right, "td" if n else "th") for n, row in enumerate(cells))
    html = (
        f'<table style="{style.TABLE}"><thead>{head}</thead><tbody>{"".join(body)}</tbody></table>'
    )
    widths = [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(
            cell.text.rjust(width) if right else cell.text.ljust(width)
            for cell, width, right in zip(row, widths, at_right, strict=True)
        ).rstrip()
        for row in cells
    )
    return Block(f'<div style="{style.SCROLLER}">{html}</div>', "\n".join(lines))


def _cell(value: Any) -> Block:
    if isinstance(value, Block):
        return value
    text = DASH if value is None else one_line(str(value), CELL_LENGTH)
    return Block(plain(text), printable(text))


def _html_row(row: Sequence[Block], at_right: Sequence[bool], tag: str) -> str:
    figure = style.RIGHT + ";white-space:nowrap" * (tag == "td")
    cells = (
        f'<{tag} style="{figure if right else style.LEFT}">{cell.html}</{tag}>'
        for cell, right in zip(row, at_right, strict=True)
    )
    return f"<tr>{''.join(cells)}</tr>"


def thousands(number: int | None) -> str | None:
    """A count for a table, which stays None if it is unknown."""
    return None if number is None else f"{number:,}"
