"""Getting prompts past IPython as they were typed.

IPython strips `>>>` from a cell's body and reads a final `?` as a call for help. Turning the
magic into its Python call before any other transformer runs prevents both.
"""

import re

_CELL_MAGIC = re.compile(r"\s*%%chat(?:[ \t]+(?P<line>[^\r\n]*))?(?:\r?\n(?P<body>.*))?", re.DOTALL)
# Strings, comments and other magics are matched only so that nothing inside them is.
_LINE_MAGIC = re.compile(
    r"^(?P<lead>[ \t]*(?:[\w.]+[ \t]*=[ \t]*)?)%(?P<name>chat|fix)[ \t]+(?P<line>[^\r\n]*)"
    r"|^[ \t]*[%!].*|#.*"
    r"""|(?P<triple>"{3}|'{3})(?s:\\.|.)*?(?:(?P=triple)|\Z)"""
    r"""|(?P<quote>["'])(?:\\.|[^\\\n])*?(?:(?P=quote)|$)""",
    re.MULTILINE,
)


def protect_prompts(lines: list[str]) -> list[str]:
    """An input transformer that leaves all other cells untouched."""
    source = "".join(lines)
    if cell := _CELL_MAGIC.fullmatch(source):
        # IPython would refuse an empty body before the magic could explain itself.
        arguments = f"{cell['line'] or ''!r}, {cell['body'] or chr(10)!r}"
        return [f"get_ipython().run_cell_magic('chat', {arguments})\n"]
    if source.lstrip().startswith("%%") or ("%chat" not in source and "%fix" not in source):
        return lines
    return _LINE_MAGIC.sub(_as_call, source).splitlines(keepends=True)


# This keeps it out of the terminal's test for a finished cell, which needs to see the `%%`.
protect_prompts.has_side_effects = True  # type: ignore[attr-defined]


def _as_call(match: re.Match[str]) -> str:
    if not match["name"] or not match["line"].strip("? \t"):
        return match[0]
    return f"{match['lead']}get_ipython().run_line_magic({match['name']!r}, {match['line']!r})"
