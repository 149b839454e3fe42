"""Finding the JSON in an answer, and telling a model what is wrong with it."""

import json
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pydantic_core import ValidationError

from nbllm.core.errors import ConfigError

if TYPE_CHECKING:
    from pydantic import BaseModel

REPAIR_OPENING = "That answer does not fit the schema:\n"
MOST_ERRORS = 20

_LEADING_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_FENCE = re.compile(r"^[ \t]*```(\w*)[ \t\r]*\n(.*?)(?:```[ \t\r]*$|\Z)", re.DOTALL | re.MULTILINE)


@lru_cache(maxsize=32)
def schema_of(model: "type[BaseModel]") -> dict[str, Any]:
    """The model's JSON Schema."""
    from pydantic import PydanticUserError

    try:
        return model.model_json_schema()
    except PydanticUserError as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"{model.__name__} has no JSON Schema: {cause}") from None


def steps_then_json(model: "type[BaseModel]") -> str:
    """Asks for the schema in words, since an enforced one leaves no room for worked steps."""
    return (
        "After the steps, end with one ```json block that follows this JSON Schema:\n"
        + json.dumps(schema_of(model), ensure_ascii=False)
    )


def json_in(answer: str, model: "type[BaseModel]") -> str:
    """The JSON text without the prose or fence around it. Nothing inside it is mended."""
    text = _LEADING_THOUGHTS.sub("", answer).strip()
    if text.startswith(("{", "[")) and text.endswith(("}", "]")):
        return text
    if fenced := [
        body for language, body in _FENCE.findall(text) if language.lower() in ("", "json")
    ]:
        return str(fenced[-1])
    opener, closer = "[]" if schema_of(model).get("type") == "array" else "{}"
    # Braces may also occur in the prose, but rarely at the start of a line.
    start = f"\n{text}".find(f"\n{opener}")
    start, end = text.find(opener) if start < 0 else start, text.rfind(closer)
    return text[start : end + 1] if 0 <= start < end else text


def list_errors(error: ValidationError) -> str:
    """One line for each error, with its place in the JSON."""
    lines = [
        f"- {'.'.join(map(str, problem['loc'])) or '(whole value)'}: {problem['msg']}"
        for problem in error.errors(include_url=False)[:MOST_ERRORS]
    ]
    if error.error_count() > MOST_ERRORS:
        lines.append(f"- and {error.error_count() - MOST_ERRORS} more")
    return "\n".join(lines)


def repair_request(errors: str) -> str:
    """The turn that sends invalid output back."""
    return f"{REPAIR_OPENING}{errors}\nAnswer again with the corrected JSON alone."
