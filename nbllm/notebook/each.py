"""`%%chat --each`: the prompt once for each row, with its progress in the cell."""

from typing import Any

from nbllm.chat.rows.bar import TextBar
from nbllm.chat.rows.mapping import RowMapping
from nbllm.chat.rows.source import Source, library_of
from nbllm.chat.rows.tally import Tally
from nbllm.core.errors import require
from nbllm.core.secrets import blank_keys
from nbllm.notebook import values
from nbllm.notebook.display.cell import Output
from nbllm.notebook.dry_run import preview_rows
from nbllm.notebook.question import Question
from nbllm.notebook.workspace import Workspace
from nbllm.render import style
from nbllm.render.block import Block, joined, line
from nbllm.render.reply import note_block
from nbllm.render.tables import table

PREVIEW_ROWS = 5


def ask_each(workspace: Workspace, given: dict[str, Any], question: Question, prompt: str) -> None:
    """Map a table into the `--out` variable. It makes no turn, and is sent none."""
    for name in ("code", "raw", "new"):
        require(name not in given, f"--{name} does not go with --each.")
    require(
        "out" in given or "dry_run" in given,
        "--each needs a variable for its result, as in --each df --out labels.",
    )
    names = workspace.shell.user_ns
    data = values.evaluate(given["each"], names, "--each")
    label = f"--each {given['each']}: {blank_keys(prompt, question.plan.keys)}"
    mapping = RowMapping(
        question.config.updated(user_message=None),
        workspace.client,
        prompt,
        **{name: given[name] for name in ("concurrency", "max_cost", "fresh") if name in given},
        secrets=question.secrets,
        meter=workspace.ledger.meter(question.session, label),
    )
    if "dry_run" in given:
        preview_rows(mapping, data)
        return
    output = Output()
    progress = mapping.progress = _Progress(output, question.plan.model, workspace)
    try:
        result = names[given["out"]] = mapping.run(data)
    except BaseException as stop:
        if progress.answered:
            names[given["out"]] = vars(stop)["partial"]
            kept = f"{given['out']} holds the rows so far. Run the cell again for the rest."
            output(joined([progress.block, line(kept, style.WARNING)]))
        raise
    output(joined([progress.block, _preview(result, given["out"])]))


class _Progress:
    """A bar over the tally's line and, at the end, the errors by cause."""

    def __init__(self, output: Output, model: str, workspace: Workspace) -> None:
        self._output, self._model = output, model
        # A terminal cannot redraw an output, so it gets the text bar of `Chat.map`.
        self._text_bar = None if hasattr(workspace.shell, "kernel") else TextBar()
        self.block = Block()
        self.answered = 0

    def __call__(self, tally: Tally) -> None:
        self.answered = tally.answered
        if self._text_bar:
            self._text_bar(tally)
            return
        blocks = [line(f"{self._model} · {tally}")]
        if tally.ended:
            blocks += [line(problem, style.ERROR) for problem in tally.problems()]
            blocks += map(note_block, tally.notices)
        else:
            bar = f'value="{tally.done}" max="{tally.total}" style="width:320px;max-width:100%"'
            blocks.insert(0, Block(f'<progress aria-label="Rows done" {bar}></progress>'))
        self.block = joined(blocks)
        self._output(self.block)


def _preview(result: Any, name: str) -> Block:
    library = library_of(result)
    if library == "dask":
        return line(f"{name} is a lazy Dask frame. Nothing is sent until you compute it.")
    if library == "list":
        columns = ["answer", "error"]
        rows = [[reply.parsed or reply.content, reply.error] for reply in result[:PREVIEW_ROWS]]
    else:
        source = Source(result.head(PREVIEW_ROWS))
        columns = list(source.columns)
        rows = [list(row.values()) for row in source.rows(columns)]
    shown = (
        f"the first {len(rows)} of {len(result):,} rows" if len(result) > len(rows) else "all of it"
    )
    return joined([table(columns, rows), line(f"The result is in {name}; this is {shown}.")])
