"""Text files, in whatever encoding they were saved."""

from nbllm.content.content import Content, counted
from nbllm.content.limits import check_text_length
from nbllm.core.errors import require

# What editors and spreadsheets save. Each further candidate makes short files harder to tell.
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "mac-roman"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
# Logs are full of these, and the detector takes them for signs of a binary file.
TERMINAL_CONTROLS = bytes.maketrans(b"\a\b\f\x1a\x1b", b"     ")
# Below this, a few bytes decided: £ in a Western file is Ł in a Polish one.
LOW_CONFIDENCE = 0.25
NOT_TEXT = (
    "it is not text, an image, a PDF, a workbook, a DOCX file or a recording. Convert it to one "
    "of those, or load it and attach the object."
)


def read_text(data: bytes) -> Content:
    """The text, the same from every system. The extent names an encoding that had to be guessed."""
    import chardet

    evidence = data.translate(TERMINAL_CONTROLS)
    guess = chardet.detect(evidence, max_bytes=len(data), include_encodings=ENCODINGS)
    encoding = guess["encoding"] or ""
    require(encoding, NOT_TEXT)
    text = data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n").rstrip("\n")
    require(text.strip(), "it is empty.")
    check_text_length(len(text))
    extent = counted(text.count("\n") + 1, "line")
    if encoding.lower().startswith("utf") or data.isascii():
        return Content("text", [text], extent)
    content = Content("text", [text], f"{extent}, read as {encoding}")
    if guess["confidence"] >= LOW_CONFIDENCE or encoding == "Windows-1252":
        return content
    return content.without(
        f"The file's encoding is unclear. It was read as {encoding}, so characters outside ASCII "
        "may be wrong; saving it as UTF-8 settles that."
    )
