"""Text from users, models and providers, made harmless for a page or a terminal."""

import html
import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with no character that a terminal would obey or that UTF-8 cannot hold."""
    return _UNPRINTABLE.sub(lambda found: "" if found[0] == "\r" else "\ufffd", text)


def verbatim(text: str) -> str:
    """The text as HTML for a `<pre>` or a `<code>`, where MathJax does not look."""
    return html.escape(printable(text), quote=False)


def plain(text: str) -> str:
    """The text as HTML that MathJax leaves alone. It is for content, not for attributes."""
    # MathJax pairs delimiters only within one run of text, and an element ends the run.
    return verbatim(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def one_line(text: str, length: int) -> str:
    """The start of the text on a single line, with an ellipsis if there is more."""
    line = " ".join(text[:length].split())
    return f"{line}…" if len(text) > length else line
