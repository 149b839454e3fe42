"""Tokens, cache use and cost, by turn and by model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nbllm.core.usage import Usage
from nbllm.render import style
from nbllm.render.block import Block, joined, line
from nbllm.render.reply import cost_text
from nbllm.render.tables import table, thousands
from nbllm.render.text import plain, printable

BAR_PIXELS = 96
_COLOURS = {"uncached": "#1e88e5", "cached": "#4caf50", "output": "#fb8c00"}
_COUNTS = {
    "uncached_input": "Uncached",
    "cache_read": "Cache read",
    "cache_write": "Cache write",
    "output": "Output",
    "reasoning": "Reasoning",
}
_FIGURES = [*_COUNTS.values(), "Hit rate", "Cost", "Cache saved", "Replay saved"]


@dataclass
class Spending:
    """One turn's requests to one model. `saved` is by replay if `replayed`, else by the cache."""

    turn: int
    session: str
    question: str
    model: str
    replayed: bool
    requests: int = 0
    usage: Usage = field(default_factory=Usage)
    cost: float | None = 0.0
    saved: float | None = 0.0

    def as_row(self) -> dict[str, Any]:
        """The figures by name. What the provider did not report is None."""
        labels = {k: v for k, v in vars(self).items() if k not in ("usage", "saved")}
        return (
            labels
            | _counts(self.usage)
            | {
                "saved_by_cache": None if self.replayed else self.saved,
                "saved_by_replay": self.saved if self.replayed else None,
            }
        )


class UsageRows(list[dict[str, Any]]):
    """A dict for each turn, ready for `pandas.DataFrame`. A notebook shows it as a table."""

    def __init__(self, lines: Sequence[Spending]) -> None:
        super().__init__(spending.as_row() for spending in lines)
        self._lines = lines

    @property
    def block(self) -> Block:
        """The tables by turn and by model."""
        if not self._lines:
            return line("Nothing has been asked yet.")
        models: dict[str, list[Spending]] = {}
        for spending in self._lines:
            models.setdefault(spending.model, []).append(spending)
        sums = [[model, *_figures(lines)] for model, lines in models.items()]
        sums.append([Block("<b>Total</b>", "Total"), *_figures(self._lines)])
        turns = [[x.turn, _described(x), *_figures([x], count_replays=True)] for x in self._lines]
        return joined(
            [
                table(["#", "Turn", *_FIGURES, ""], _with_bars(turns), _FIGURES),
                table(["Model", *_FIGURES, ""], _with_bars(sums), _FIGURES),
                _legend(),
            ]
        )

    def _repr_html_(self) -> str:
        return self.block.html


def _counts(usage: Usage) -> dict[str, Any]:
    has_cache = usage.cache_reported and usage.input_tokens
    return {
        "uncached_input": usage.prompt_tokens if usage.total_tokens else None,
        "cache_read": usage.cache_read_tokens if usage.cache_reported else None,
        "cache_write": usage.cache_creation_tokens or None,
        "output": usage.completion_tokens if usage.total_tokens else None,
        "reasoning": usage.reasoning_tokens or None,
        "hit_rate": usage.cache_read_tokens / usage.input_tokens if has_cache else None,
    }


def _described(spending: Spending) -> Block:
    detail = spending.model + " · replayed" * spending.replayed
    html = f'{plain(spending.question)}<div style="{style.QUIET}">{plain(detail)}</div>'
    return Block(html, printable(f"{spending.question} ({detail})"))


def _figures(lines: Sequence[Spending], *, count_replays: bool = False) -> list[Any]:
    """The cells of a row, ending with the usage that its bar will show."""
    sent = [x for x in lines if not x.replayed]
    usage = sum((x.usage for x in (lines if count_replays else sent)), Usage())
    counts = _counts(usage)
    return [
        *(thousands(counts[name]) for name in _COUNTS),
        None if counts["hit_rate"] is None else f"{counts['hit_rate']:.0%}",
        _money([x.cost for x in sent] or [0.0]),
        _money([x.saved for x in sent if x.usage.cache_reported]),
        _money([x.saved for x in lines if x.replayed]),
        usage,
    ]


def _money(amounts: Sequence[float | None]) -> str | None:
    known = [amount for amount in amounts if amount is not None]
    if not known:
        return None
    dollars = sum(known)
    return "≥ " * (len(known) < len(amounts)) + "−" * (dollars < 0) + cost_text(abs(dollars))


def _with_bars(rows: list[list[Any]]) -> list[list[Any]]:
    largest = max(row[-1].total_tokens for row in rows) or 1
    return [[*row[:-1], _bar(row[-1], BAR_PIXELS / largest)] for row in rows]


def _bar(usage: Usage, pixels_per_token: float) -> Block:
    uncached = usage.input_tokens - usage.cache_read_tokens
    sizes = zip(_COLOURS, (uncached, usage.cache_read_tokens, usage.completion_tokens), strict=True)
    swatches = [_swatch(kind, max(size * pixels_per_token, 1)) for kind, size in sizes if size]
    return Block(f'<span style="white-space:nowrap">{"".join(swatches)}</span>')


def _swatch(kind: str, pixels: float) -> str:
    css = f"display:inline-block;height:10px;width:{pixels:.0f}px;background:{_COLOURS[kind]}"
    return f'<span title="{kind}" style="{css}"></span>'


def _legend() -> Block:
    keys = " &nbsp; ".join(f"{_swatch(kind, 10)} {kind}" for kind in _COLOURS)
    text = "A dash is not reported, or has no known price. Sums leave out replayed tokens."
    return Block(f'<div style="{style.ROW};{style.QUIET}">{keys} &nbsp; {text}</div>', text)
