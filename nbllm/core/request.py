"""What is asked of a model. A field left at None is not sent."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, get_args

from nbllm.core.errors import ConfigError, require
from nbllm.core.messages import Message, tuple_of

Thinking = Literal["enabled", "disabled", "low", "medium", "high", "max"]
THINKING_LEVELS: tuple[Thinking, ...] = get_args(Thinking)
TOOL_MODES = ("auto", "none", "required")

# Each number's type, lowest and highest value.
_RANGES: dict[str, tuple[type[float], float, float]] = {
    "temperature": (float, 0, 2),
    "top_p": (float, 0, 1),
    "max_tokens": (int, 1, math.inf),
    "thinking_budget": (int, 0, math.inf),
    "seed": (int, -(2**63), 2**63 - 1),
}


@dataclass(frozen=True)
class SystemBlock:
    """A piece of system text; `cache` marks the end of a prefix worth caching."""

    text: str
    cache: bool = False


@dataclass(frozen=True)
class ToolDef:
    """A tool that the model may call. `parameters` is a JSON Schema for an object."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(
        default_factory=lambda: {"type": "object", "properties": {}}
    )
    cache: bool = False

    def __post_init__(self) -> None:
        require(
            re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", str(self.name)),
            f"{self.name!r} cannot name a tool. Use up to 64 letters, digits, _ and -.",
        )
        require(isinstance(self.parameters, Mapping), "A tool's parameters are a JSON Schema.")


@dataclass(frozen=True)
class ResponseFormat:
    """The shape of the answer: text, any JSON object, or JSON that follows `schema`."""

    type: Literal["text", "json_object", "json_schema"] = "json_schema"
    schema: Mapping[str, Any] | None = None
    name: str = "response"
    strict: bool = True

    def __post_init__(self) -> None:
        require(
            self.type in ("text", "json_object", "json_schema"),
            f"A response format is text, json_object or json_schema, not {self.type!r}.",
        )
        require(
            isinstance(self.schema, Mapping) == (self.type == "json_schema"),
            "A schema goes with the response format json_schema, and only with it.",
        )
        require(
            re.fullmatch(r"[A-Za-z0-9_-]{1,64}", str(self.name)),
            f"{self.name!r} cannot name a schema. Use up to 64 letters, digits, _ and -.",
        )


@dataclass(frozen=True)
class ChatRequest:
    """One request, the same for every provider. An invalid one raises `ConfigError`."""

    model: str
    messages: Sequence[Message]
    _: KW_ONLY
    system: str | Sequence[SystemBlock] | None = None
    tools: Sequence[ToolDef] = ()
    thinking: Thinking | None = None
    thinking_budget: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop: str | Sequence[str] | None = None
    tool_choice: str | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    seed: int | None = None
    extra: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.model, str) and self.model.strip(), "Name a model.")
        fields = self.__dict__
        fields["messages"] = tuple_of(self.messages, Message, "messages")
        require(self.messages, "A request needs at least one message.")
        fields["tools"] = tuple_of(self.tools or (), ToolDef, "tools")
        if not isinstance(self.system, str | None):
            fields["system"] = tuple_of(self.system, SystemBlock, "system")
        require(
            isinstance(self.response_format, ResponseFormat | None),
            "response_format takes a ResponseFormat, such as ResponseFormat(schema={...}).",
        )
        check_options(fields)
        self._check_tools()

    def _check_tools(self) -> None:
        names = [tool.name for tool in self.tools]
        require(len(set(names)) == len(names), "Two tools have the same name.")
        if self.tool_choice not in (None, *TOOL_MODES, *names):
            choices = ", ".join((*TOOL_MODES, *names))
            raise ConfigError(f"tool_choice is one of {choices}, not {self.tool_choice!r}.")
        require(names or self.tool_choice != "required", "tool_choice='required' needs tools.")

    @property
    def system_blocks(self) -> Sequence[SystemBlock]:
        """The system text as blocks, however it was given."""
        if isinstance(self.system, str):
            return (SystemBlock(self.system),) if self.system else ()
        return self.system or ()

    @property
    def stop_sequences(self) -> list[str]:
        """The stop sequences as a list, however they were given."""
        return [self.stop] if isinstance(self.stop, str) else list(self.stop or ())


def check_options(options: Mapping[str, Any]) -> None:
    """Check the generation options among `options`, for a request or a chat's config."""
    for name, limits in _RANGES.items():
        check_number(name, options.get(name), *limits)
    if (thinking := options.get("thinking")) not in (None, *THINKING_LEVELS):
        raise ConfigError(f"Thinking is one of {', '.join(THINKING_LEVELS)}, not {thinking!r}.")
    require(
        thinking != "disabled" or not options.get("thinking_budget"),
        "A thinking budget cannot go with thinking disabled. Drop one of them.",
    )
    if (stop := options.get("stop")) is not None:
        stops = (stop,) if isinstance(stop, str) else tuple_of(stop, str, "stop")
        require(all(stops), "A stop sequence cannot be empty.")
    require(isinstance(options.get("extra"), Mapping | None), "extra takes a dict (JSON object).")
    require(
        isinstance(options.get("parallel_tool_calls"), bool | None),
        "parallel_tool_calls is True or False.",
    )


def check_number(name: str, value: Any, kind: type[float], low: float, high: float) -> None:
    """Raise `ConfigError` unless `value` is None or a number of this kind within the bounds."""
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, int | kind) or not low <= value <= high:
        number = "a whole number" if kind is int else "a number"
        bounds = f"{low} or more" if high == math.inf else f"from {low} to {high}"
        raise ConfigError(f"{name} must be {number}, {bounds}, not {value!r}.")
