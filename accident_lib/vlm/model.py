"""A model as a notebook's parameters name it."""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from accident_lib import settings
from accident_lib.cache import store
from accident_lib.errors import NoServerError
from accident_lib.runtime import extras, sources
from accident_lib.vlm.backends import Backend, backend_class, backend_module

# Small models that run on any CPU and know nothing of this task. A run that uses one is a smoke test.
STAND_INS = {"HuggingFaceTB/SmolVLM2-500M-Video-Instruct", "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}
STAND_IN_CONTEXT = 760  # tokens: four small frames, which take them a few seconds
connecting = threading.RLock()


@dataclass(frozen=True)
class Model:
    name: str  # on the hub or the server, or a folder
    backend: str
    context_tokens: int = 0  # 0 asks the back end
    reply_tokens: int = 128
    logprobs: bool = False
    serve: dict[str, Any] = field(default_factory=dict)  # the server's options that can change a reply

    def __post_init__(self) -> None:
        backend_module(self.backend)

    @property
    def is_stand_in(self) -> bool:
        return self.name in STAND_INS

    @property
    def at_once(self) -> int:
        """Clips in flight: those at the server, and as many as the workers can prepare meanwhile."""
        return 0 if self.backend == "transformers" else settings.concurrency() + settings.cores()

    @cached_property
    def _backends(self) -> dict[Any, Backend]:
        return {}

    def connect(self) -> Backend:
        """The back end, made once for each server and each version of its class."""
        with connecting:
            if not self._backends:
                extras.require(sources.dependencies([backend_module(self.backend)]).packages - {"ray"}, self.name)
            kind = backend_class(self.backend)
            wanted = kind, settings.variable("ENDPOINT"), settings.variable("OPENAI_API_KEY")
            if wanted not in self._backends:
                self._backends[wanted] = kind(self)
            return self._backends[wanted]

    @cached_property
    def context(self) -> int:
        """The tokens that a request may hold, or 0 for no known limit. It is stored, so a rerun needs no server."""
        if self.context_tokens or self.is_stand_in:
            return self.context_tokens or STAND_IN_CONTEXT
        key = f"context {self.backend} {self.name}"
        stored = store("replies").get(key)
        if stored is not None and self.backend != "server":
            return stored
        try:
            return store("replies").put(key, self.connect().context_tokens or stored or 0)
        except NoServerError:
            if stored is None:
                raise
            return stored


def has_answered(name: str) -> bool:
    """Whether the cache holds any reply of this model. If not, a run is sure to need it."""
    return bool(store("replies").get(f"model {name}"))


def note_answered(name: str) -> None:
    if not has_answered(name):
        store("replies").put(f"model {name}", True)
