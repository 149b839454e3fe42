"""What `%%chat`, `%chat` and `%fix` do with their options."""

from typing import Any

from nbllm.chat.replay import Replay
from nbllm.chat.reply import Reply
from nbllm.chat.template import Template, convert
from nbllm.chat.turn import require_whole
from nbllm.client.endpoint import is_offline
from nbllm.content.attachment import Attachment
from nbllm.core.errors import NbllmError, require
from nbllm.core.messages import Message, Part, TextPart
from nbllm.notebook import context, values
from nbllm.notebook.conversations import DEFAULT_SESSION, Entry
from nbllm.notebook.display import show
from nbllm.notebook.question import Question
from nbllm.notebook.workspace import Workspace
from nbllm.render.markdown import code_of

CODE_INSTRUCTION = "Put all of the code in one fenced python block that can run as a notebook cell."
FIX_PROMPT = (
    "This notebook cell failed. Explain the cause briefly, then give the whole corrected cell."
)

# Options that are `ChatConfig` fields, with the field's name where it differs.
_FIELDS = {"think": "native_thinking", "cot": "chain_of_thought"} | {
    name: name
    for name in (
        *("model", "thinking_budget", "temperature", "max_tokens", "top_p"),
        *("stop", "seed", "extra", "max_tool_turns"),
    )
}


def chat(workspace: Workspace, given: dict[str, Any], prompt: str) -> None:
    """Ask one question, or one for each row."""
    if "each" in given:
        from nbllm.notebook.each import ask_each

        ask_each(workspace, given, _question(workspace, given, prompt, []), prompt)
        return
    for name in ("concurrency", "max_cost"):
        require(name not in given, f"--{name.replace('_', '-')} goes with --each.")
    _ask(workspace, given, prompt, [])


def fix(workspace: Workspace, given: dict[str, Any], hint: str) -> None:
    """Ask for the last failed cell to be corrected."""
    failed = context.failed_cell(workspace.cells)
    _ask(workspace, given | {"code": True}, f"{FIX_PROMPT} {hint}".strip(), [failed])


def mark_boundary(workspace: Workspace, given: dict[str, Any]) -> None:
    """Keep earlier turns from the ones that follow, whether or not this cell's turn succeeds."""
    boundary = Entry(given.get("session", DEFAULT_SESSION))
    workspace.conversations.add(workspace.cells.current.cell, boundary)


def _ask(workspace: Workspace, given: dict[str, Any], prompt: str, cells: list[Attachment]) -> None:
    require(not (given.get("code") and "schema" in given), "Give --code or --schema, not both.")
    if given.get("new") and not given.get("dry_run"):
        mark_boundary(workspace, given)
    question = _question(workspace, given, prompt, cells)
    if given.get("dry_run"):
        from nbllm.notebook.dry_run import preview_turn

        preview_turn(question)
        return
    run = workspace.cells.current
    run.replay = run.replay or Replay()
    is_fresh = given.get("fresh") or (run.is_repeat and not is_offline())
    check = _require_code if given.get("code") else require_whole if "out" in given else None
    reply = show(question.stream(Replay(bool(is_fresh), run.replay.seen), check))
    code = code_of(reply.content) if given.get("code") else None
    if "out" in given:
        answer = code or reply.content if reply.parsed is None else reply.parsed
        workspace.shell.user_ns[given["out"]] = answer
    if code and not reply.replayed:
        workspace.shell.set_next_input(code)


def _question(
    workspace: Workspace, given: dict[str, Any], prompt: str, cells: list[Attachment]
) -> Question:
    require(prompt.strip(), "The prompt is empty. Write a question below %%chat, or after %chat.")
    names = workspace.shell.user_ns
    options = {field: given[name] for name, field in _FIELDS.items() if name in given}
    message, placed = _fill(prompt, names, is_raw="raw" in given or "each" in given)
    if "system" in given:
        system = Message("system", _fill(given["system"], names, is_raw="raw" in given)[0])
        require(all(isinstance(p, TextPart) for p in system.parts), "--system holds only text.")
        options["prompt"] = system.text
    if "tools" in given:
        options |= {"tools": values.functions(given["tools"], names), "auto_execute_tools": True}
    if "schema" in given:
        options["response_model"] = values.evaluate(given["schema"], names, "--schema")
    if "context" in given:
        cells = [context.recent_cells(workspace.cells, given["context"]), *cells]
    figure = [context.last_figure(workspace.cells)] if given.get("figure") else []
    attached = [values.attachment(text, names) for text in given.get("attach", ())]
    return Question(
        workspace,
        message,
        options | {"attachments": [*cells, *figure, *attached]},
        session=given.get("session", DEFAULT_SESSION),
        cell=workspace.cells.current.cell,
        is_new=given.get("new", False),
        placed=placed,
        instruction=CODE_INSTRUCTION if given.get("code") else "",
        secrets=_secrets(workspace, cells),
    )


def _fill(
    text: str, names: dict[str, Any], *, is_raw: bool
) -> tuple[str | list[Part], list[Attachment]]:
    if is_raw or not (template := Template(text)).placeholders:
        return text, []
    found = convert(template.placeholders.values(), names)
    return template.fill(found), list(found.values())


def _secrets(workspace: Workspace, cells: list[Attachment]) -> set[str]:
    if not cells:
        return set()
    history = workspace.shell.history_manager
    outgoing = [Message("user", cell.parts).text for cell in cells]
    return context.typed_secrets([*(history.input_hist_raw if history else ()), *outgoing])


def _require_code(reply: Reply) -> None:
    require_whole(reply)
    if code_of(reply.content) is None:
        raise NbllmError("The answer holds no Python code, so no cell was added.", partial=reply)
