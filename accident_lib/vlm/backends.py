"""What a back end is, and how the `backend` parameter names one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NotRequired, Protocol, TypedDict

from accident_lib import settings
from accident_lib.errors import RunError, unknown
from accident_lib.vlm.providers import split_name
from accident_lib.vlm.schemas import Schema

if TYPE_CHECKING:
    from accident_lib.vlm.model import Model

Token = tuple[str, dict[str, float]]  # its text, and the log-probabilities of the likeliest texts in its place
Part = str | bytes  # text, or a JPEG
BACKENDS = {
    "server": "accident_lib.vlm.openai_backend.OpenAIBackend",
    "transformers": "accident_lib.vlm.transformers_backend.TransformersBackend",
}
PROVIDER_BACKEND = "accident_lib.vlm.provider_backend.ProviderBackend"  # "server", for a provider's model
# Small models that run on any CPU and know nothing of this task. A run that uses one is a smoke test.
STAND_INS = ["HuggingFaceTB/SmolVLM2-500M-Video-Instruct", "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"]
SERVER_TOP_LOGPROBS = 5  # DashScope's cap. vLLM masks by the schema first, so five nearly cover the five types


class Completion(TypedDict):
    text: str
    tokens: list[Token]  # empty without log-probabilities
    usage: dict[str, int]  # counts to add up, such as "prompt_tokens" and "reply_tokens"
    finish: NotRequired[str]  # from a server: "stop", "length", "content_filter" and so on


class Backend(Protocol):
    """It is made at the first request that misses the cache, and then called from many threads."""

    context_tokens: int  # the most that a request and its reply may hold; 0 if unknown

    def __init__(self, model: "Model") -> None:
        """Connect or load. Raise a RunError if that fails."""

    def generate(self, parts: list[Part], schema: Schema) -> Completion:
        """Answer greedily. Raise a ClipError if this request fails, and a RunError if every request would."""


def tokens_in(entries: list[dict[str, Any]]) -> list[Token]:
    """From the log-probabilities of OpenAI's chat format."""
    return [
        (
            each["token"],
            {other["token"]: float(other["logprob"]) for other in [each, *(each.get("top_logprobs") or [])]},
        )
        for each in entries
    ]


def backend_for(model: str, backend: str) -> str:
    """A provider's model cannot be loaded in this process. `backend` is one of ours, "module.Class" or empty."""
    backend = backend or ("server" if settings.variable("ENDPOINT") and model not in STAND_INS else "transformers")
    if backend not in BACKENDS and "." not in backend:
        raise unknown("backend", backend, BACKENDS)
    return "server" if backend == "transformers" and split_name(model)[0] else backend


def class_path(backend: str, model: str) -> str:
    provider, _ = split_name(model)
    return (
        PROVIDER_BACKEND
        if backend == "server" and provider and provider.library_name
        else BACKENDS.get(backend, backend)
    )


def backend_module(backend: str, model: str = "") -> str:
    return class_path(backend, model).rpartition(".")[0]


def backend_class(backend: str, model: str) -> type[Backend]:
    module, _, name = class_path(backend, model).rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ModuleNotFoundError, AttributeError) as error:
        raise RunError(f"Cannot load the back end {backend}: {error}") from None
