"""Language models in your notebook."""

from importlib import import_module
from typing import Any

# Names load at first use, which keeps `%load_ext nbllm` to a few milliseconds.
_PUBLIC = {
    "chat.chat": "Chat",
    "chat.config": "ChatConfig",
    "chat.prompt": "Prompt",
    "chat.reply": "Reply",
    "chat.tools": "ToolRegistry tool",
    "client.client": "Client",
    "client.providers": "Provider",
    "client.stream": "AsyncStream Stream",
    "content.attachment": "Attachment",
    "core.errors": "APIError AuthError BudgetError ConfigError ContextLengthError NbllmError "
    "RateLimitError ResponseModelValidationError StreamError",
    "core.events": "Delta",
    "core.messages": "FilePart ImagePart Message MessageRole TextPart ThinkingBlock ToolCall",
    "core.model": "Model",
    "core.request": "ChatRequest ResponseFormat SystemBlock ToolDef",
    "core.result": "ChatResult",
    "core.usage": "Usage",
    "notebook.display": "show",
    "notebook.extension": "load_ipython_extension unload_ipython_extension",
    "notebook.ledger": "usage",
    "notebook.widgets.panel": "ChatPanel",
    "notebook.widgets.picker": "ModelPicker",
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
