"""System text from its usual ingredients."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbllm.core.errors import require

Example = str | tuple[str, str]


@dataclass(frozen=True)
class Prompt:
    """The parts of a system prompt. An example is text, or an (input, output) pair."""

    role: str | None = None
    aim: str | None = None
    constraints: str | Sequence[str] = ()
    tone: str | None = None
    output_format: str | None = None
    context: str | None = None
    examples: str | Sequence[Example] = ()

    def __post_init__(self) -> None:
        for name in ("role", "aim", "tone", "output_format", "context"):
            require(isinstance(getattr(self, name), str | None), f"A Prompt's {name} is text.")
        require(self.compile(), "A Prompt needs at least one of its fields.")

    def compile(self) -> str:
        """The system text, with a heading for each field that is set."""
        sections = {
            "Role": self.role,
            "Aim": self.aim,
            "Context": self.context,
            "Constraints": "\n".join(f"- {rule}" for rule in _listed(self.constraints)),
            "Tone": self.tone,
            "Output format": self.output_format,
            "Examples": "\n\n".join(map(_example_text, _listed(self.examples))),
        }
        return "\n\n".join(f"# {title}\n{text}" for title, text in sections.items() if text)

    def __str__(self) -> str:
        return self.compile()


def _listed(items: str | Sequence[Example] | None) -> Sequence[Example]:
    return [items] if items and isinstance(items, str) else items or ()


def _example_text(example: Example) -> str:
    if isinstance(example, str):
        return example
    require(
        isinstance(example, tuple | list) and len(example) == 2,
        "A Prompt's example is text, or an (input, output) pair.",
    )
    return f"Input: {example[0]}\nOutput: {example[1]}"
