"""Asking a model about one clip, through the reply cache."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from accident_lib.cache import store
from accident_lib.clips import Clip
from accident_lib.pictures import sheet
from accident_lib.vlm.backends import Completion, Token
from accident_lib.vlm.frames import FrameCache, FrameSpec, as_sent, message_parts
from accident_lib.vlm.model import Model, note_answered
from accident_lib.vlm.reply_keys import reply_key
from accident_lib.vlm.schemas import Schema
from accident_lib.workers import note_edits

if TYPE_CHECKING:  # workers import this package, and start sooner without pandas
    from accident_lib.predictions import Answer

TEMPLATE_TOKENS = 64  # the chat template's own


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: list[Token]  # empty where the back end gives no log-probabilities
    frames: FrameSpec  # as sent, after any refit


class Session:
    """Independent questions to a model about one clip, and their record for the trace."""

    def __init__(self, model: Model, clip: Clip) -> None:
        note_edits()
        self.model = model
        self.clip = clip
        self.frame_cache = FrameCache(clip)
        self.exchanges: list[dict[str, Any]] = []

    @property
    def visual_tokens(self) -> int:
        return sum(exchange["usage"]["visual_tokens"] for exchange in self.exchanges)

    def ask(self, frames: FrameSpec, prompt: str, schema: Schema) -> Reply:
        """A cache hit needs neither decoding nor a model."""
        sent = self._fitted(frames, prompt)
        key = reply_key(self.model, self.clip, sent, prompt, schema)
        hit = store("replies").get(key)
        reply = hit or store("replies").put(key, self._generate(sent, prompt, schema))
        usage = {
            "requests": 1,
            "cache_hits": int(bool(hit)),
            "visual_tokens": sent.tokens,
            "refitted": int(sent != frames),
        }
        exchange = {"shots": sent.record(), "prompt": prompt, "reply": reply["text"], "usage": usage | reply["usage"]}
        if sent != frames:
            exchange["refitted_from"] = {"frames": len(frames.indices), "size": frames.size}
        self.exchanges.append(exchange)
        return Reply(reply["text"], reply["tokens"], sent)

    def _fitted(self, frames: FrameSpec, prompt: str) -> FrameSpec:
        if not self.model.context:
            return frames
        text_tokens = len(prompt.encode()) // 3 + TEMPLATE_TOKENS  # generous: English runs at four bytes a token
        return frames.fitted(self.model.context - self.model.reply_tokens - text_tokens)

    def _generate(self, frames: FrameSpec, prompt: str, schema: Schema) -> Completion:
        backend = self.model.connect()  # before decoding, so that a missing model is reported at once
        reply = backend.generate(message_parts(self.clip, frames, self.frame_cache.jpegs(frames), prompt), schema)
        note_answered(self.model.name)
        return reply


def show_exchanges(clip: Clip, answer: "Answer", frames: int = 8, requests: int = 12) -> None:
    """In a notebook: what the model saw, was asked and said."""
    from IPython.display import display

    for exchange in answer.trace.get("exchanges", [])[:requests]:
        sent = FrameSpec.from_record(exchange["shots"])
        refitted = ", refitted to the context" if "refitted_from" in exchange else ""
        print(f"{len(sent.indices)} frames of {sent.size[0]}x{sent.size[1]}, {sent.tokens:,} tokens{refitted}")
        display(sheet(as_sent(clip, exchange, frames)))
        print(f"{exchange['prompt']}\n\nReply: {exchange['reply']}\n")
