"""Text files, in whatever encoding they were saved."""

from nbllm.content.content import Content, counted
from nbllm.content.limits import check_text_length
from nbllm.core.errors import ConfigError, require


def decode(data: bytes) -> str:
    """The text, with the same line endings from every system."""
    from charset_normalizer import from_bytes

    match = from_bytes(data).best()
    if match is None:
        raise ConfigError("it is not text. Convert it, or load it and attach the object.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def read_text(data: bytes) -> Content:
    text = decode(data).rstrip("\n")
    require(text.strip(), "it is empty.")
    check_text_length(len(text))
    return Content("text", [text], counted(text.count("\n") + 1, "line"))
