"""Replies drawn as they arrive."""

from nbllm.notebook.display.live import show

__all__ = ["show"]
