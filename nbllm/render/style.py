"""Inline styles that suit light and dark themes.

An untrusted notebook loses every declaration that holds `var()`. So greys are translucent, which
suits any background, and a theme's colour follows a fixed one that stands in for it.
"""


def themed(declaration: str, variable: str, fallback: str) -> str:
    """A declaration ending in one of JupyterLab's colours, as in `themed("color:", ...)`."""
    return f"{declaration}{fallback};{declaration}var(--jp-{variable},{fallback})"


LINE = "rgba(128,128,128,0.3)"
SHADE = "rgba(128,128,128,0.09)"

QUIET = "opacity:0.7;font-size:0.9em"
WARNING = themed("border-left:3px solid ", "warn-color1", "#f57c00") + ";padding:2px 10px"
ERROR = themed("border-left:3px solid ", "error-color1", "#d32f2f") + ";padding:2px 10px"
ASIDE = f"border-left:3px solid {LINE};padding:0 10px"

ROW = "margin:4px 0"
PROSE = "line-height:1.5;overflow-wrap:break-word"
PARAGRAPH = "margin:0.5em 0"
SUMMARY = "cursor:pointer"
CODE_BOX = f"background:{SHADE};border-radius:3px;margin:0.5em 0;padding:8px 12px;overflow-x:auto"
CODE = "margin:0;padding:0;border:0;background:transparent;white-space:pre"
WRAPPED_CODE = f"{CODE}-wrap;word-break:normal;overflow-wrap:anywhere"
INLINE_CODE = "background:rgba(128,128,128,0.15);padding:1px 4px"
SCROLLER = "overflow-x:auto"
TABLE = "margin:0.5em 0;table-layout:auto;font-size:inherit"
LEFT = "text-align:left"
RIGHT = "text-align:right"
THUMBNAIL = f"max-height:160px;max-width:240px;margin:4px 8px 4px 0;border:1px solid {LINE}"
