"""The magics. Each reads its line and hands on; what it hands on to loads at first use."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from inspect import cleandoc
from typing import Any, TypeVar

from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand

from nbllm.core.errors import NbllmError, require
from nbllm.notebook import syntax
from nbllm.notebook.options import Option, describe, parse
from nbllm.notebook.workspace import Workspace

F = TypeVar("F", bound=Callable[..., Any])


def _taking(options: Sequence[Option]) -> Callable[[F], F]:
    """Add the options to a magic's help, and keep IPython from evaluating `{...}` in its line."""

    def document(magic: F) -> F:
        magic.__doc__ = f"{cleandoc(magic.__doc__ or '')}\n\n{describe(options)}"
        no_var_expand(magic)
        return magic

    return document


@contextmanager
def _plain_failures() -> Iterator[None]:
    """Let the cell fail with the error's text, and no traceback."""
    try:
        yield
    except (NbllmError, KeyboardInterrupt) as error:
        from nbllm.render.text import printable

        text = str(error) if isinstance(error, NbllmError) else "Interrupted."
        lines = printable(text).splitlines()
        vars(error).update(_render_traceback_=partial(list, lines), is_from_magic=True)
        raise


@magics_class
class ChatMagics(Magics):
    """`%%chat`, `%chat`, `%fix`, `%models`, `%usage` and `%chats`."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.shell)
        self._workspace = workspace

    @line_cell_magic
    @_taking(syntax.CHAT)
    def chat(self, line: str, cell: str | None = None) -> None:
        """Ask a model, and stream its answer into the cell.

            %%chat --model gemini-2.5-pro
            Why does {{fig}} bend after 2020? The data is {{sales}}.

            %chat And in 2021?

        {{name}} puts a figure, a table or any other value at that place. Running the cell again
        replaces its turn, and Restart & Run All replays the stored answers for free.
        """
        with _plain_failures():
            given, rest = parse(line, syntax.CHAT)
            body = re.sub(r"\A(\s*\n)|[\r\n]+\Z", "", cell or "")
            require(
                not (given and rest and body.strip()),
                f"{rest!r} is not an option. Put a value that has spaces in quotes, "
                "and the prompt on the lines below.",
            )
            from nbllm.notebook import asking

            if cell is None and not rest and "new" in given and given.keys() <= {"new", "session"}:
                asking.mark_boundary(self._workspace, given)
            else:
                asking.chat(self._workspace, given, "\n".join(filter(None, (rest, body))))

    @line_magic
    @_taking(syntax.FIX)
    def fix(self, line: str) -> None:
        """Explain the last cell that failed, and put its corrected code in a new cell.

        %fix [options] [a hint]
        """
        with _plain_failures():
            from nbllm.notebook import asking

            asking.fix(self._workspace, *parse(line, syntax.FIX))

    @line_magic
    @_taking(syntax.MODELS)
    def models(self, line: str) -> None:
        """List the models of every configured provider, and choose one.

        %models [options] [words to look for]
        """
        with _plain_failures():
            from nbllm.notebook.models import models

            models(self._workspace, *_parse_around_name(line, syntax.MODELS))

    @line_magic
    @_taking(syntax.CHATS)
    def chats(self, line: str) -> None:
        """List the conversations, or show, clear, save or load one.

        %chats [name] [option]
        """
        with _plain_failures():
            from nbllm.notebook.chats import chats

            chats(self._workspace, *_parse_around_name(line, syntax.CHATS))

    @line_magic
    @_taking(())
    def usage(self, line: str) -> None:
        """Show tokens, cache use and cost, by turn and by model. `nbllm.usage()` gives the rows.

        %usage [conversation]
        """
        with _plain_failures():
            from nbllm.notebook.display.cell import Output

            Output()(self._workspace.ledger.rows(parse(line, ())[1] or None).block)


def _parse_around_name(line: str, options: Sequence[Option]) -> tuple[dict[str, Any], str]:
    """Options may stand before or after the plain words."""
    given, rest = parse(line, options)
    words, dashes, after = rest.partition(" --")
    more, rest = parse(dashes + after, options)
    return given | more, f"{words} {rest}".strip()
