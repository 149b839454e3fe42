"""Language models in your notebook."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbllm.client.client import Client as Client
    from nbllm.client.providers import Provider as Provider
    from nbllm.core.errors import APIError as APIError

# Names load at first use, which keeps `%load_ext nbllm` to a few milliseconds.
_PUBLIC = {
    "client.client": "Client",
    "client.providers": "Provider",
    "content.attachment": "Attachment",
    "core.errors": "APIError AuthError BudgetError ConfigError ContextLengthError NbllmError "
    "RateLimitError ResponseModelValidationError StreamError",
    "core.events": "Delta",
    "core.messages": "FilePart ImagePart Message MessageRole TextPart ThinkingBlock ToolCall",
    "core.model": "Model",
    "core.request": "ChatRequest ResponseFormat SystemBlock ToolDef",
    "core.result": "ChatResult",
    "core.usage": "Usage",
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nbllm' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nbllm.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
