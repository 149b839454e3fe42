"""Choosing the reader for a file."""

from pathlib import Path

from nbllm.content.content import Content
from nbllm.content.images import read_image
from nbllm.content.pdf import read_pdf
from nbllm.content.text import read_text
from nbllm.core.errors import require


def read_path(path: Path) -> Content:
    require(path.is_file(), "there is no such file. To send text, put it in the message.")
    return read_bytes(path.read_bytes(), None, path.name)


def read_bytes(data: bytes, mime_type: str | None, name: str | None) -> Content:
    require(data, "it is empty.")
    if data.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        return read_image(data)
    if data.startswith(b"%PDF-"):
        return read_pdf(data, name or "file.pdf")
    return read_text(data)
