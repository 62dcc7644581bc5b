"""A model as a notebook's parameters name it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from accident_lib.vlm.backends import STAND_INS, backend_for
from accident_lib.vlm.refusals import ROOM_TO_THINK, Dialect

if TYPE_CHECKING:
    from accident_lib.vlm.connection import Connection


@dataclass(frozen=True)
class Model:
    name: str  # a provider's model, a name on the server or the hub, or a folder
    backend: str
    context_tokens: int = 0  # 0 for the model's own
    reply_tokens: int = 128
    logprobs: bool = False
    serve: dict[str, Any] = field(default_factory=dict)  # the server's options that can change a reply
    request: dict[str, Any] = field(default_factory=dict)  # more fields for every request
    trial: bool = True  # whether it is tried before its first request

    def __post_init__(self) -> None:
        object.__setattr__(self, "backend", backend_for(self.name, self.backend))

    @classmethod
    def of(cls, parameters: Mapping[str, Any], named_model: str = "") -> Self:
        """From a notebook's `model` and `backend`, and whichever of the other fields it has as parameters.

        An empty `model` is the `named_model`, or else a stand-in.
        """
        others = ("context_tokens", "reply_tokens", "logprobs", "serve", "request", "trial")
        given = {name: parameters[name] for name in others if name in parameters}
        return cls(parameters["model"] or named_model or STAND_INS[0], parameters["backend"], **given)

    @property
    def is_stand_in(self) -> bool:
        return self.name in STAND_INS

    def longest_reply(self, dialect: Dialect) -> int:
        """In tokens. `request` may raise the limit, and a server may refuse to have one."""
        own = self.reply_tokens + (dialect.extra_reply_tokens if dialect.limit_field else ROOM_TO_THINK)
        return max(own, *(self.request.get(name) or 0 for name in ("max_tokens", "max_completion_tokens")))

    @cached_property
    def connection(self) -> "Connection":
        from accident_lib.vlm.connection import Connection

        return Connection(self)
