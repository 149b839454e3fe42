"""The rows of a frame, a Series or a list, read a batch at a time."""

import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from numbers import Number
from typing import Any

from nbllm.core.errors import ConfigError, require

ITEM = "item"
BATCH = 1024


def library_of(data: Any) -> str:
    """`pandas`, `polars`, `dask` or `list`, found without importing any of them."""
    for library, module in (("pandas", "pandas"), ("polars", "polars"), ("dask", "dask.dataframe")):
        if (loaded := sys.modules.get(module)) and isinstance(
            data, loaded.DataFrame | loaded.Series
        ):
            return library
    is_ordered = isinstance(data, Collection) and not isinstance(data, str | bytes | Mapping | Set)
    if is_ordered and not hasattr(data, "columns"):
        return "list"
    raise ConfigError(
        f"Cannot ask row by row about a value of type {type(data).__name__}. "
        "Give a pandas, polars or Dask frame, a Series or a list (collect a lazy frame first)."
    )


class Source:
    """Rows as dicts of named values, in which every kind of null is None.

    A Series or a list has one column, `item`. Where it `is_unnamed` and plain, any name will do.
    """

    def __init__(self, data: Any) -> None:
        self.library = library_of(data)
        data = list(data) if self.library == "list" else data
        self.data: Any = data
        self.is_empty_list = self.library == "list" and not data
        items = [item for item in data if not _is_null(item)] if self.library == "list" else []
        self.is_unnamed = False
        self._is_frame = self.library != "list" and hasattr(data, "columns")
        self._is_records = bool(items) and all(isinstance(item, Mapping) for item in items)
        if self._is_frame:
            labels = list(data.columns)
        elif self._is_records:
            labels = list(dict.fromkeys(key for record in items for key in record))
        else:
            name = getattr(data, "name", None)
            labels = [ITEM] if name in (None, "", ITEM) else [ITEM, name]
            self.is_unnamed = not name and all(isinstance(item, str | Number) for item in items)
        self.columns: dict[str, Any] = {str(label): label for label in labels}
        self._repeated = {name for name, count in Counter(map(str, labels)).items() if count > 1}

    def check_distinct(self, names: Sequence[str]) -> None:
        """Refuse a name that stands for two columns."""
        for name in names:
            require(name not in self._repeated, f"Two columns are named {name!r}. Rename one.")

    def rows(self, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        """The values of these columns, row by row."""
        for start in range(0, len(self.data), BATCH):
            window = slice(start, start + BATCH)
            batch = self.data.iloc[window] if self.library == "pandas" else self.data[window]
            for values in zip(*(self._column(batch, name) for name in names), strict=True):
                yield dict(zip(names, values, strict=True))

    def _column(self, batch: Any, name: str) -> list[Any]:
        if self._is_records:
            batch = [None if _is_null(row) else row.get(self.columns[name]) for row in batch]
        elif self._is_frame:
            batch = batch[self.columns[name]]
        values = batch if self.library == "list" else batch.to_list()
        return [None if _is_null(value) else value for value in values]


def _is_null(value: Any) -> bool:
    if isinstance(value, str):
        return False
    if pandas := sys.modules.get("pandas"):
        return pandas.api.types.is_scalar(value) and bool(pandas.isna(value))
    return value is None or (isinstance(value, float) and value != value)
