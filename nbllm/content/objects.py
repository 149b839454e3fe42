"""Choosing the converter for a Python object."""

from typing import Any

from nbllm.content.content import Content
from nbllm.content.figures import convert_figure, figure_of
from nbllm.core.messages import Part


def convert(value: Any) -> Content:
    if isinstance(value, Part):
        return Content("part", [value], inline=True)
    if (figure := figure_of(value)) is not None:
        return convert_figure(figure)
    return Content("value", [str(value)], inline=True)
