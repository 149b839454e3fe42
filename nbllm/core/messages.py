"""The turns of a conversation, as plain values."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from nbllm.core.errors import ConfigError, require

MAX_IMAGE_BYTES = 10 * 2**20
IMAGE_TYPES = frozenset(
    f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "heic", "heif", "avif", "bmp")
)


class MessageRole(StrEnum):
    """Who speaks."""

    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


@dataclass(frozen=True)
class TextPart:
    """Text among a message's other parts."""

    text: str

    def __post_init__(self) -> None:
        require(isinstance(self.text, str), "A TextPart holds a str.")


@dataclass(frozen=True)
class BinaryPart:
    """Raw bytes with their MIME type. Only a wire format encodes them."""

    mime_type: str
    data: bytes = field(repr=False)

    def __post_init__(self) -> None:
        kind = type(self).__name__
        require(isinstance(self.data, bytes), f"{kind}.data takes raw bytes, not base64 text.")
        require(self.data, f"{kind}.data is empty.")
        require(
            isinstance(self.mime_type, str) and "/" in self.mime_type,
            f"{kind}.mime_type must look like 'image/png', not {self.mime_type!r}.",
        )

    @cached_property
    def digest(self) -> str:
        """A hash of the bytes, kept so that a long history is not hashed on every turn."""
        return hashlib.sha256(self.data).hexdigest()


@dataclass(frozen=True)
class ImagePart(BinaryPart):
    """An image of at most 10 MiB."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.mime_type in IMAGE_TYPES,
            f"{self.mime_type!r} is not an image type. Use {', '.join(sorted(IMAGE_TYPES))}.",
        )
        require(
            len(self.data) <= MAX_IMAGE_BYTES,
            "An ImagePart holds at most 10 MiB. Send the image as an attachment, which scales it.",
        )


@dataclass(frozen=True)
class FilePart(BinaryPart):
    """A PDF, a recording or another file that a provider reads itself."""

    filename: str = "file"


Part = TextPart | ImagePart | FilePart


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool. `arguments` is JSON text."""

    id: str
    name: str
    arguments: str = "{}"
    signature: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        require(isinstance(self.arguments, str), "ToolCall.arguments is JSON text, not an object.")

    def arguments_object(self) -> dict[str, Any]:
        """The arguments for formats that want an object; empty if the model wrote none."""
        try:
            arguments = json.loads(self.arguments)
        except (ValueError, RecursionError):
            return {}
        return arguments if isinstance(arguments, dict) else {}


@dataclass(frozen=True)
class ThinkingBlock:
    """One block of reasoning. A redacted block has its opaque data in `signature`."""

    text: str = ""
    signature: str | None = field(default=None, repr=False)
    redacted: bool = False


@dataclass(frozen=True)
class NativeTurn:
    """An assistant turn as its wire format gave it: JSON blocks, in order, to replay verbatim.

    `checksum` covers the turn's other fields. Once one is edited, the blocks are no longer sent.
    """

    format: str
    model: str
    blocks: Sequence[dict[str, Any]]
    checksum: int = 0


@dataclass(frozen=True)
class Message:
    """One turn. A tool's result has the role `tool`, with `tool_call_id` and `name`.

    `provider` names who wrote an assistant turn: its reasoning, signatures and `native` blocks
    go back to that provider and to no other.
    """

    role: MessageRole | str
    content: str | Sequence[Part] = ""
    _: KW_ONLY
    reasoning: str = ""
    thinking_blocks: Sequence[ThinkingBlock] = ()
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool = False
    cache: bool = False
    provider: str | None = None
    native: NativeTurn | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        try:
            role = MessageRole(self.role)
        except ValueError:
            roles = ", ".join(MessageRole)
            raise ConfigError(f"A message's role is one of {roles}, not {self.role!r}.") from None
        fields = self.__dict__
        fields["role"] = role
        if not isinstance(self.content, str):
            fields["content"] = tuple_of(self.content, Part, "Message.content")
        fields["thinking_blocks"] = tuple_of(self.thinking_blocks, ThinkingBlock, "thinking_blocks")
        fields["tool_calls"] = tuple_of(self.tool_calls, ToolCall, "tool_calls")
        require(role != "tool" or self.tool_call_id, "A tool's result needs its tool_call_id.")
        require(role == "assistant" or not self.tool_calls, "Only the assistant calls tools.")

    @property
    def parts(self) -> Sequence[Part]:
        """The content as parts, however it was given."""
        if isinstance(self.content, str):
            return (TextPart(self.content),) if self.content else ()
        return self.content

    @property
    def text(self) -> str:
        """The content without its images and files."""
        if isinstance(self.content, str):
            return self.content
        return "".join(part.text for part in self.content if isinstance(part, TextPart))

    def unsigned(self) -> "Message":
        """This turn without what is bound to the conversation before it."""
        calls = [replace(call, signature=None) for call in self.tool_calls]
        return replace(self, thinking_blocks=(), tool_calls=calls, native=None)


def tuple_of(items: Any, kind: Any, name: str) -> tuple[Any, ...]:
    """A list as a tuple, so that later edits cannot reach it, with each item's type checked."""
    if not isinstance(items, list | tuple):
        raise ConfigError(f"{name} takes a list, not {type(items).__name__}.")
    for item in items:
        if not isinstance(item, kind):
            raise ConfigError(f"{name} cannot hold a {type(item).__name__}.")
    return tuple(items)
