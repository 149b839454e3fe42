"""A conversation with a model."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from nbllm.chat.config import ChatConfig
from nbllm.chat.costs import Charge
from nbllm.chat.exchange import Channel
from nbllm.chat.plan import Plan
from nbllm.chat.replay import Replay, find_destination
from nbllm.chat.reply import Reply
from nbllm.chat.saved import SavedChat
from nbllm.chat.turn import Turn, is_question
from nbllm.client.bridge import Job
from nbllm.client.client import Client
from nbllm.client.stream import AsyncStream, Stream
from nbllm.core.errors import require
from nbllm.core.messages import Message, Part
from nbllm.core.usage import Usage
from nbllm.render.text import counted

if TYPE_CHECKING:
    from nbllm.chat.rows.mapping import RowMapping

Question = str | Sequence[Part] | ChatConfig | None


class Chat:
    """A conversation. Any `ChatConfig` field can be given here as a default, or to one call.

    `history` grows by each turn that succeeds, except one that was given a `history` of its own.
    `usage` counts every request that was sent, failed turns and `map` included.
    """

    def __init__(
        self, model: str | None = None, *, client: Client | None = None, **defaults: Any
    ) -> None:
        self.defaults = ChatConfig(model=model, **defaults).given
        self.client = client or Client()
        self.model: str | None = self.defaults.pop("model")
        self.history: list[Message] = list(self.defaults.pop("history", None) or ())
        self.usage = Usage()
        self._seen: Counter[str] = Counter()
        if tools := self.defaults.get("tools"):
            from nbllm.chat.tools import as_registry

            self.defaults["tools"] = as_registry(tools)

    def chat(self, message: Question = None, /, **options: Any) -> Reply:
        """Ask, and wait for the whole reply."""
        return Stream(*self._turn(message, options, stream=False)).result

    async def achat(self, message: Question = None, /, **options: Any) -> Reply:
        """Ask, and await the whole reply."""
        return await AsyncStream(*self._turn(message, options, stream=False)).wait()

    def stream(self, message: Question = None, /, **options: Any) -> Stream[Reply]:
        """Ask, and read the reply as it arrives."""
        return Stream(*self._turn(message, options, stream=True))

    def astream(self, message: Question = None, /, **options: Any) -> AsyncStream[Reply]:
        """Ask, and read the reply with `async for`."""
        return AsyncStream(*self._turn(message, options, stream=True))

    def map(self, data: Any, template: str, /, **options: Any) -> Any:
        """Ask once for each row of a frame, Series or list. `{{column}}` stands for its value.

        Besides `ChatConfig` fields, this takes `variables` (other values to fill in),
        `concurrency` (16), `max_cost` (US dollars), `fresh` (ask again for stored rows) and
        `progress` (True).
        """
        return self._rows(template, options).run(data)

    async def amap(self, data: Any, template: str, /, **options: Any) -> Any:
        """`map`, without blocking the caller's loop."""
        return await self._rows(template, options).arun(data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the conversation as JSON. Keys, tools and the response model stay out of it."""
        saved = SavedChat(self.history, self.defaults | {"model": self.model}, self.usage)
        saved.write(path, self.client.known_keys(self.model))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        """Go on with a saved conversation. `overrides` are as in the constructor."""
        saved = SavedChat.read(path)
        chat = cls(history=overrides.pop("history", saved.history), **saved.defaults | overrides)
        chat.usage = saved.usage
        return chat

    def __repr__(self) -> str:
        return f"<Chat with {self.model or 'the default model'}: {self._summary()}>"

    def _repr_html_(self) -> str:
        from nbllm.render.block import line
        from nbllm.render.reply import messages_html

        return messages_html(self.history) + line(self._summary()).html

    def _summary(self) -> str:
        turns = counted(sum(map(is_question, self.history)), "turn")
        return f"{turns} · {self.usage}" if self.usage.total_tokens else turns

    def _config(self, options: Mapping[str, Any]) -> ChatConfig:
        return ChatConfig(**{"model": self.model, **self.defaults, **options})

    def _meter(self, charge: Charge) -> None:
        if not charge.replayed:
            self.usage += charge.usage

    def _turn(
        self, message: Question, options: dict[str, Any], *, stream: bool
    ) -> tuple[Job[Reply], Callable[..., Reply], Callable[[Reply], None] | None]:
        if isinstance(message, ChatConfig):
            options = message.given | options
        elif message is not None:
            require("user_message" not in options, "The message was given twice.")
            options["user_message"] = message
        config = self._config(options)
        plan = Plan(config, self.client)
        history = self.history if config.history is None else config.history
        turn = Turn(plan, history, plan.opening(history))
        replay = Replay(seen=self._seen) if config.replay else None

        async def work(job: Job[Reply]) -> Reply:
            destination = await find_destination(self.client, plan.model, replay)
            return await turn.run(job, Channel(destination, job.emit, stream, replay, self._meter))

        return Job(work), Reply, self._remember if config.history is None else None

    def _remember(self, reply: Reply) -> None:
        self.history += reply.messages

    def _rows(self, template: str, options: dict[str, Any]) -> "RowMapping":
        from nbllm.chat.rows.mapping import ROW_OPTIONS, RowMapping

        own = {name: options.pop(name) for name in ROW_OPTIONS if name in options}
        return RowMapping(self._config(options), self.client, template, meter=self._meter, **own)
