"""One cached interface to vision-language models, whichever back end runs them."""

import hashlib
import json
import threading
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from accident_lib import TYPES, settings
from accident_lib.cache import cached, store
from accident_lib.clips import Clip
from accident_lib.errors import unknown
from accident_lib.files import file_digest, stamp
from accident_lib.pictures import sheet
from accident_lib.predictions import Answer
from accident_lib.replies import Token
from accident_lib.shots import Album, Shots, as_sent, time_label

BACKENDS = {"server": "server_backend", "transformers": "local_backend"}
TEMPLATE_TOKENS = 64  # the chat template's own
TOP_LOGPROBS = 20  # vLLM's cap
Schema = dict[str, Any]
TYPE_SCHEMA: Schema = {"type": "string", "enum": list(TYPES)}
hashing = threading.Lock()


def number(low: float, high: float) -> Schema:
    return {"type": "number", "minimum": round(float(low), 2), "maximum": round(float(high), 2)}


def coordinates(count: int, scale: int) -> Schema:
    whole = {"type": "integer", "minimum": 0, "maximum": scale}
    return {"type": "array", "items": whole, "minItems": count, "maxItems": count}


def fields(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def fill(prompt: str, **values: object) -> str:
    """Replace each `{name}`. Other braces stay, so a prompt can show JSON."""
    for name, value in values.items():
        prompt = prompt.replace(f"{{{name}}}", f"{value:.2f}" if isinstance(value, float) else str(value))
    return prompt.strip()


@dataclass(frozen=True)
class Model:
    name: str  # on the hub or the server, or a folder
    backend: str
    context_tokens: int
    reply_tokens: int
    logprobs: bool

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise unknown("backend", self.backend, BACKENDS)

    @property
    def at_once(self) -> int:
        """Clips in flight: those at the server, and as many as the workers can prepare meanwhile."""
        return settings.concurrency() + settings.cores() if self.backend == "server" else 0

    @property
    def notes(self) -> list[str]:
        wiring = "Wiring check: SmolVLM2's answers carry no signal on this task, so its scores mean nothing."
        return [wiring] if "smolvlm" in self.name.lower() else []


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: list[Token]  # empty where the back end gives no log-probabilities
    shots: Shots  # as sent, after any refit


def contents_of(folder: str, stamps: list[Any]) -> list[Any]:
    """A copy of a local model keeps its replies. `stamps` key the cache, so the weights are read once."""
    return [[name, file_digest(Path(folder, name))] for name, _ in stamps]


def reply_key(model: Model, clip: Clip, shots: Shots, prompt: str, schema: Schema) -> str:
    """Part of the cache's format: a change here loses every stored reply."""
    folder = settings.resolve(model.name)
    with hashing:
        weights = cached(contents_of, str(folder), stamp(folder)) if folder.is_dir() else []
    request = {
        "model": [model.name, model.backend, weights],
        "decoding": {"greedy": True, "reply_tokens": model.reply_tokens, "logprobs": model.logprobs, "schema": schema},
        "prompt": prompt,
        "clip": clip.digest,
        "shots": shots.record(),
    }
    return hashlib.sha256(json.dumps(request).encode()).hexdigest()


def has_answered(name: str) -> bool:
    """Whether the cache holds any reply of this model. If not, a run is sure to need it."""
    return bool(store("replies").get(f"model {name}"))


class Interview:
    """Independent questions to a model about one clip, and their record for the trace."""

    def __init__(self, model: Model, clip: Clip) -> None:
        self.model, self.clip, self.album = model, clip, Album(clip)
        self.exchanges: list[dict[str, Any]] = []

    @property
    def visual_tokens(self) -> int:
        return sum(exchange["usage"]["visual_tokens"] for exchange in self.exchanges)

    def ask(self, shots: Shots, prompt: str, schema: Schema) -> Reply:
        """A cache hit needs neither decoding nor a model."""
        text_tokens = len(prompt.encode()) // 3 + TEMPLATE_TOKENS  # generous: English runs at four bytes a token
        sent = shots.fitted(self.model.context_tokens - self.model.reply_tokens - text_tokens)
        key = reply_key(self.model, self.clip, sent, prompt, schema)
        hit = store("replies").get(key)
        reply = hit or store("replies").put(key, self._generate(sent, prompt, schema))
        usage = {
            "requests": 1,
            "cache_hits": int(bool(hit)),
            "visual_tokens": sent.tokens,
            "refitted": int(sent != shots),
        }
        exchange = {"shots": sent.record(), "prompt": prompt, "reply": reply["text"], "usage": usage | reply["usage"]}
        if sent != shots:
            exchange["refitted_from"] = {"frames": len(shots.indices), "size": shots.size}
        self.exchanges.append(exchange)
        return Reply(reply["text"], reply["tokens"], sent)

    def _generate(self, shots: Shots, prompt: str, schema: Schema) -> dict[str, Any]:
        backend = import_module(f"accident_lib.{BACKENDS[self.model.backend]}")
        backend.prepare(self.model.name)  # before decoding, so that a missing model is reported at once
        parts: list[str | bytes] = []
        for index, jpeg in zip(shots.indices, self.album.jpegs(shots)):
            # Frames first and the question last, for prefix caching. Text between images stops llama.cpp merging them.
            parts += [f"\n{time_label(self.clip.times[index])} " if shots.times == "captions" else "\n", jpeg]
        reply = backend.generate(self.model, [*parts, f"\n{prompt}"], schema)
        if not has_answered(self.model.name):
            store("replies").put(f"model {self.model.name}", True)
        return reply


def show_exchanges(clip: Clip, answer: Answer, frames: int = 8, requests: int = 12) -> None:
    """In a notebook: what the model saw, was asked and said."""
    from IPython.display import display

    for exchange in answer.trace.get("exchanges", [])[:requests]:
        shots = Shots.from_record(exchange["shots"])
        refitted = ", refitted to the context" if "refitted_from" in exchange else ""
        print(f"{len(shots.indices)} frames of {shots.size[0]}x{shots.size[1]}, {shots.tokens:,} tokens{refitted}")
        display(sheet(as_sent(clip, exchange, frames)))
        print(f"{exchange['prompt']}\n\nReply: {exchange['reply']}\n")
