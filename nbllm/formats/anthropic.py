"""Anthropic's Messages format."""

import re
from typing import ClassVar

from nbllm.core.errors import require
from nbllm.core.messages import ImagePart, Message, Part, TextPart, ToolCall
from nbllm.core.request import ToolDef
from nbllm.core.usage import Usage
from nbllm.formats import schemas, turns
from nbllm.formats.accumulator import Accumulator, Pieces, as_text
from nbllm.formats.anthropic_models import VERSION
from nbllm.formats.anthropic_models import ask_model as ask_model
from nbllm.formats.anthropic_models import ask_models as ask_models
from nbllm.formats.anthropic_models import read_model as read_model
from nbllm.formats.anthropic_models import read_models as read_models
from nbllm.formats.counts import count_at, usage_from
from nbllm.formats.draft import Draft, Json, has_media
from nbllm.formats.endings import Ending
from nbllm.formats.wire import Outgoing

RESERVED = frozenset({"stream", "model", "messages", "system", "tools"})
KEY_HEADER = "x-api-key"
PATH_PREFIXES = ("/v1/messages", "/v1")

DEFAULT_MAX_TOKENS = 16384
MAX_CACHE_MARKS = 4
SMALLEST_BUDGET = 1024
_SAMPLING_VERSION = {"anthropic-version": "2023-06-01"}  # The newer one refuses any sampling.
_EFFORTS = ("low", "medium", "high", "max")
_BUDGETS = {"enabled": 10000, "low": 2048, "medium": 10000, "high": 16384, "max": 32768}
_ADAPTIVE = {"type": "adaptive"}
# This generation thinks by default, which no description says. Any other is known by its reply.
_THINKS_UNASKED = re.compile(r"claude-[a-z]+-5\b")
_THOUGHTS = ("thinking", "redacted_thinking")


def encode(draft: Draft) -> Outgoing:
    """The chat request."""
    _, schema = draft.json_mode(schemas.for_anthropic)
    body: Json = {"model": draft.model, **_thinking(draft)}
    body["max_tokens"] = _fit_limit(draft, body.get("thinking", {}))
    if schema:
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    body |= draft.options(
        temperature="temperature", top_p="top_p", stop="stop_sequences", seed=None
    )
    body |= _prompt(draft)
    if draft.stream:
        body["stream"] = True
    samples = {"temperature", "top_p", "top_k"} & {*body, *(draft.request.extra or ())}
    return Outgoing(
        "/v1/messages", body, _SAMPLING_VERSION if samples or "version" in draft.lacks else VERSION
    )


def _thinking(draft: Draft) -> Json:
    level, lacks = draft.thinking(), draft.lacks
    shown = {} if "summary" in lacks else {"display": "summarized"}
    if level is None:
        # Asking for the text switches thinking on, unless it is on already.
        is_on = (
            "disabled" in lacks
            or draft.dialect.thinks_unasked
            or _THINKS_UNASKED.search(draft.model)
        )
        can_ask = not lacks & {"thinking", "adaptive", "summary"}
        return {"thinking": _ADAPTIVE | shown} if is_on and can_ask else {}
    if level == "disabled":
        for form in ("disabled", "between_tools"):
            if form not in lacks:
                return {"thinking": {"type": form}}
    elif "adaptive" in lacks or (draft.request.thinking_budget and "budget" not in lacks):
        budget = draft.request.thinking_budget or _BUDGETS[level]
        return {"thinking": {"type": "enabled", "budget_tokens": budget, **shown}}
    effort = level != "enabled" and draft.choose_effort(_EFFORTS)
    return {"thinking": _ADAPTIVE | shown} | (
        {"output_config": {"effort": effort}} if effort else {}
    )


def _fit_limit(draft: Draft, thinking: Json) -> int:
    """The output limit, which is required and includes the budget. This may shrink the budget."""
    asked, most = draft.request.max_tokens, draft.dialect.max_output
    budget = thinking.get("budget_tokens", 0)
    usual = max(DEFAULT_MAX_TOKENS, budget + DEFAULT_MAX_TOKENS // 2)
    limit = asked or (draft.stream and most) or usual
    if most and limit > most:
        limit = most
        if asked:
            draft.note(f"writes at most {most:,} tokens, so that is its limit.")
    if budget:
        require(
            limit > max(SMALLEST_BUDGET, draft.request.thinking_budget or 0),
            f"On {draft.model}, max_tokens ({limit:,}) must be above the thinking budget, which "
            f"is at least {SMALLEST_BUDGET:,}. Raise max_tokens, or think less.",
        )
        fitted = thinking["budget_tokens"] = max(
            SMALLEST_BUDGET, budget if budget < limit else limit // 2
        )
        if fitted != budget:
            draft.note(f"was given a thinking budget of {fitted:,} tokens, to fit its limits.")
    return limit


def _prompt(draft: Draft) -> Json:
    tools, choice = draft.tools()
    system = draft.system()
    prompt: Json = {"tools": [_tool(tool) for tool in tools]}
    prompt["system"] = [{"type": "text", "text": block.text} for block in system]
    sources = zip([*tools, *system], [*prompt["tools"], *prompt["system"]], strict=True)
    marked = [block for source, block in sources if source.cache]  # type: ignore[attr-defined]
    prompt["messages"] = _messages(draft, marked)
    for block in () if "cache" in draft.lacks else marked[-MAX_CACHE_MARKS:]:
        block["cache_control"] = {"type": "ephemeral"}
    prompt["tool_choice"] = tools and _tool_choice(choice, draft)
    return {name: value for name, value in prompt.items() if value}


def _tool(tool: ToolDef) -> Json:
    schema = {"type": "object", **tool.parameters}
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def _tool_choice(choice: str | None, draft: Draft) -> Json | None:
    kind = {None: "auto", "auto": "auto", "none": "none", "required": "any"}.get(choice)
    wire: Json = {"type": kind} if kind else {"type": "tool", "name": choice}
    if draft.request.parallel_tool_calls is False and choice != "none":
        return wire | {"disable_parallel_tool_use": True}
    return wire if choice else None


def _messages(draft: Draft, marked: list[Json]) -> list[Json]:
    history = turns.conversation(draft, strict_ids=True)
    if draft.earlier:
        history.append(draft.earlier.assistant_message())
    messages: list[Json] = []
    for turn in history:
        role = "assistant" if turn.role == "assistant" else "user"
        if not (blocks := _blocks(turn, draft)):
            continue
        if turn.cache and blocks[-1]["type"] not in _THOUGHTS:
            blocks[-1] = dict(blocks[-1])
            marked.append(blocks[-1])
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    require(messages, "Every message is empty.")
    return messages


def _blocks(turn: Message, draft: Draft) -> list[Json]:
    if native := turns.native_blocks(turn):
        return native
    parts = [_part(part, draft) for part in turns.parts_of(turn)]
    if turn.role == "tool":
        result: Json = {"type": "tool_result", "tool_use_id": turn.tool_call_id}
        result["content"] = parts if has_media(turn) else turn.text
        if turn.is_error:  # An error may not be empty.
            result |= {"is_error": True, "content": result["content"] if parts else "Error"}
        return [result]
    thoughts: list[Json] = [
        {"type": "redacted_thinking", "data": block.signature}
        if block.redacted
        else {"type": "thinking", "thinking": block.text, "signature": block.signature}
        for block in turn.thinking_blocks
        if block.signature
    ]
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments_object()}
        for call in turn.tool_calls
    ]
    return [*thoughts, *parts, *calls] if parts or calls else []


def _part(part: Part, draft: Draft) -> Json:
    if isinstance(part, TextPart):
        return {"type": "text", "text": part.text}
    if not isinstance(part, ImagePart) and part.mime_type != "application/pdf":
        raise turns.unfit_file(part, draft)
    source = {"type": "base64", "media_type": part.mime_type, "data": turns.base64_of(part)}
    return {"type": "image" if isinstance(part, ImagePart) else "document", "source": source}


class Decoder(Accumulator):
    """Reads a buffered message as blocks that start with all their content."""

    ENDINGS: ClassVar[dict[str, Ending]] = {"pause_turn": "paused"}

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._blocks: dict[int, tuple[Json, Pieces]] = {}

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._delta(event["index"], event["delta"])
        elif kind == "content_block_start":
            self._start(event["index"], event["content_block"])
        elif kind == "message_start":
            self._message(event["message"])
        elif kind == "message_delta":
            self.add_counts(event.get("usage"))
            self._stop(event["delta"])
        elif kind == "message_stop":
            self._end()
        elif kind in ("message", None) and "content" in event:
            self._message(event)
            self._stop(event)
            self._end()

    def _message(self, message: Json) -> None:
        self.model = message.get("model") or self.model
        self.add_counts(message.get("usage"))
        for index, block in enumerate(message.get("content") or ()):
            self._start(index, block)

    def _start(self, index: int, block: Json) -> None:
        kind, pieces = block["type"], Pieces()
        if kind == "tool_use":
            pieces = self.begin_call(block.get("id"), block["name"], block.get("input") or None)
        elif kind in _THOUGHTS:
            pieces = self.thought(index)
            pieces.redacted = kind == "redacted_thinking"
            pieces.sign(block.get("signature") or block.get("data"))
            self.add_reasoning(index, block.get("thinking"))
        self._blocks[index] = (block, pieces)
        if kind == "text":
            self._delta(index, {"type": "text_delta", "text": block.get("text") or ""})

    def _delta(self, index: int, delta: Json) -> None:
        kind, (block, pieces) = delta.get("type"), self._blocks[index]
        if kind == "text_delta":
            self.add_text(delta["text"])
            pieces.texts.append(delta["text"] or "")
        elif kind == "thinking_delta":
            self.add_reasoning(index, delta["thinking"])
        elif kind == "signature_delta":
            pieces.sign(delta["signature"])
        elif kind == "input_json_delta" and block["type"] == "tool_use":
            self.add_arguments(pieces, delta["partial_json"])
        elif kind == "input_json_delta":  # A tool that the server runs itself.
            pieces.texts.append(as_text(delta["partial_json"]))
        elif kind == "citations_delta":
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])

    def _stop(self, holder: Json) -> None:
        if reason := holder.get("stop_reason"):
            self.finish(reason, (holder.get("stop_details") or {}).get("explanation"))

    def _end(self) -> None:
        self.complete = self.ended = True
        hid_reasoning = any(block.signature and not block.texts for block in self.thoughts.values())
        if hid_reasoning and self.draft.level is None:
            self.draft.learned["thinks_unasked"] = True

    def usage(self) -> Usage:
        read = count_at(self.counts, "cache_read_input_tokens")
        written = count_at(self.counts, "cache_creation_input_tokens")
        all_input = (count_at(self.counts, "input_tokens") or 0) + (read or 0) + (written or 0)
        reasoning = count_at(self.counts, "output_tokens_details.thinking_tokens")
        return usage_from(
            all_input, count_at(self.counts, "output_tokens"), read, written, reasoning
        )

    def native_blocks(self) -> list[Json]:
        blocks = [_whole(block, pieces) for block, pieces in self._blocks.values()]
        blocks = [block for block in blocks if block.get("text") != ""]
        is_cut_thought = self.ending == "length" and blocks and blocks[-1]["type"] == "thinking"
        return (blocks[:-1] if is_cut_thought else blocks) if self.is_replayable else []


def _whole(block: Json, pieces: Pieces) -> Json:
    block = {name: value for name, value in block.items() if value is not None}
    if block["type"] == "text":
        block["text"] = pieces.text
    elif block["type"] == "thinking":
        block |= {"thinking": pieces.text, "signature": pieces.signature or ""}
    elif block["type"] == "tool_use" or pieces.texts:
        block["id"] = pieces.id or block.get("id")
        block["input"] = ToolCall("", "", pieces.text).arguments_object()
    return block
