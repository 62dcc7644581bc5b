"""What a back end is, and how the `backend` parameter names one."""

from importlib import import_module
from typing import TYPE_CHECKING, Protocol, TypedDict

from accident_lib.errors import RunError, unknown
from accident_lib.vlm.schemas import Schema

if TYPE_CHECKING:
    from accident_lib.vlm.model import Model

Token = tuple[str, dict[str, float]]  # its text, and the log-probabilities of the likeliest texts in its place
Part = str | bytes  # text, or a JPEG
BACKENDS = {
    "server": "accident_lib.vlm.openai_backend.OpenAIBackend",
    "transformers": "accident_lib.vlm.transformers_backend.TransformersBackend",
}
TOP_LOGPROBS = 20  # vLLM's cap


class Completion(TypedDict):
    text: str
    tokens: list[Token]  # empty without log-probabilities
    usage: dict[str, int]  # counts to add up, such as "prompt_tokens" and "reply_tokens"


class Backend(Protocol):
    """It is made at the first request that misses the cache, and then called from many threads."""

    context_tokens: int  # the most that a request and its reply may hold; 0 if unknown

    def __init__(self, model: "Model") -> None:
        """Connect or load. Raise a RunError if that fails."""

    def generate(self, parts: list[Part], schema: Schema) -> Completion:
        """Answer greedily. Raise a ClipError if this request fails, and a RunError if every request would."""


def backend_module(name: str) -> str:
    """`name` is one of ours, or "module.Class"."""
    if name not in BACKENDS and "." not in name:
        raise unknown("backend", name, BACKENDS)
    return BACKENDS.get(name, name).rpartition(".")[0]


def backend_class(name: str) -> type[Backend]:
    try:
        return getattr(import_module(backend_module(name)), BACKENDS.get(name, name).rpartition(".")[2])
    except (ModuleNotFoundError, AttributeError) as error:
        raise RunError(f"Cannot load the back end {name}: {error}") from None
