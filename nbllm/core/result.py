"""What a model answered."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from nbllm.core.messages import Message, NativeTurn, ThinkingBlock, ToolCall
from nbllm.core.usage import Usage

FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]


@dataclass(frozen=True, kw_only=True)
class ChatResult:
    """One reply. A partial one has no `finish_reason`.

    `finish_reason` is `tool_calls` whenever there are calls, so `cut_by` tells whether the token
    limit or a filter ended the reply. `notices` says what was changed to get it accepted.
    """

    content: str = ""
    reasoning: str = ""
    thinking_blocks: Sequence[ThinkingBlock] = ()
    tool_calls: Sequence[ToolCall] = ()
    refusal: str | None = None
    finish_reason: FinishReason | None = None
    raw_finish_reason: str | None = None
    cut_by: Literal["length", "content_filter"] | None = None
    usage: Usage = field(default_factory=Usage)
    model: str = ""
    provider: str = ""
    notices: Sequence[str] = ()
    native: NativeTurn | None = field(default=None, repr=False)

    def assistant_message(self) -> Message:
        """This reply as the next turn of the conversation, with all that replay needs."""
        return Message(
            "assistant",
            self.content or self.refusal or "",
            reasoning=self.reasoning,
            thinking_blocks=self.thinking_blocks,
            tool_calls=self.tool_calls,
            provider=self.provider or None,
            native=self.native,
        )
