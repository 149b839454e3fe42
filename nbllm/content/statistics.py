"""Statistics and a checksum of a numpy array, in one pass and without a copy."""

import hashlib
from dataclasses import dataclass
from typing import Any

# Small enough to stay in the processor's cache while each statistic is taken.
BLOCK = 2**16


@dataclass(frozen=True)
class Statistics:
    """What is known of every value of a column or an array."""

    missing: int
    text: str
    digest: bytes


def scan(array: Any) -> Statistics:
    """Describe an array of numbers, booleans or times, of any shape and layout."""
    import numpy

    kind = array.dtype.kind
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    blocks: Any = numpy.nditer(array, flags, buffersize=BLOCK, order="C")
    weights = numpy.arange(1, 2 * BLOCK, 2, dtype="u8")
    checksum = hashlib.sha256()
    lows, highs, total, present = [], [], 0.0, 0
    with numpy.errstate(all="ignore"):
        for block in blocks:
            low = block.min()
            if low != low:  # NaN and NaT spread to the minimum.
                checksum.update(numpy.packbits(kept := block == block).tobytes())
                block = block[kept]
                low = block.min() if block.size else low
            if block.size:
                bits = block.view(f"u{block.itemsize}")
                checksum.update(numpy.einsum("i,i", bits, weights[: block.size]).tobytes())
                lows.append(low)
                highs.append(block.max())
                total += float(block.sum(dtype="f8")) if kind in "biuf" else 0
                present += block.size
    text = ""
    if present and kind == "b":
        text = f"{int(total):,} true"
    elif present:
        text = f"min {min(lows)!s}; max {max(highs)!s}"
        text += f"; mean {total / present:.6g}" if kind in "iuf" else ""
    return Statistics(array.size - present, text, checksum.digest())


def can_scan(array: Any) -> bool:
    """Whether `scan` takes this array."""
    return array.dtype.kind in "biufmM" and array.itemsize <= 8
