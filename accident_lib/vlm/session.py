"""Asking a model about one clip, through the reply cache."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from accident_lib import settings
from accident_lib.cache import Results, store
from accident_lib.clips import Clip
from accident_lib.errors import ClipError, NotAskedError
from accident_lib.pictures import sheet
from accident_lib.video import Box
from accident_lib.vlm import replies
from accident_lib.vlm.backends import Completion, Token
from accident_lib.vlm.estimate import BYTES_PER_PIXEL
from accident_lib.vlm.frames import FrameCache, FrameSpec, as_sent, changes, message_parts, thin
from accident_lib.vlm.model import Model
from accident_lib.vlm.reply_keys import reply_key
from accident_lib.vlm.schemas import Schema, example_reply
from accident_lib.vlm.sender import TooManyImages
from accident_lib.vlm.trial import Trial, text_tokens
from accident_lib.workers import note_edits

if TYPE_CHECKING:  # workers import this package, and start sooner without pandas
    from accident_lib.predictions import Answer

TEMPLATE_TOKENS = 64  # the chat template's own


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: list[Token]  # empty where the back end gives no log-probabilities
    frames: FrameSpec  # as sent, after any refit
    model: Model

    def point(self, scale: float = 1000) -> tuple[float, float] | None:
        """In fractions of the picture that was shown, read in the way that this model writes coordinates."""
        axes = self.model.connection.findings().point_axes
        return replies.read_point(self.text, replies.Axes.named(axes, self.frames.size, scale))

    def box(self, scale: float = 1000) -> Box | None:
        axes = self.model.connection.findings().box_axes
        return replies.read_box(self.text, replies.Axes.named(axes, self.frames.size, scale))


def expected_tokens(frames: FrameSpec, prompt: str, schema: Schema, trial: Trial) -> tuple[float, float]:
    """The server's count for a request, and for its reply. JSON runs at two bytes a token."""
    reply_tokens = 2 * text_tokens(example_reply(schema)) + trial.thinking_tokens
    return trial.prompt_tokens(prompt, len(frames.indices), frames.size), reply_tokens


class Session:
    """Independent questions to a model about one clip, and their record for the trace."""

    def __init__(self, model: Model, clip: Clip) -> None:
        note_edits()
        self.model = model
        self.clip = clip
        self.frame_cache = FrameCache(clip)
        self.exchanges: list[dict[str, Any]] = []
        self.failures: list[ClipError] = []  # of `try_to_ask`

    @property
    def visual_tokens(self) -> int:
        return sum(exchange["usage"]["visual_tokens"] for exchange in self.exchanges)

    def ask(self, frames: FrameSpec, prompt: str, schema: Schema) -> Reply:
        """A cache hit needs neither decoding nor a model. A request that fails raises a ClipError."""
        sent = self._fitted(frames, prompt)
        key = reply_key(self.model, self.clip, sent, prompt, schema)
        hit = store("replies").get(key)
        try:
            reply = hit or self._answer(key, sent, prompt, schema)
        except TooManyImages:
            return self.ask(frames, prompt, schema)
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
        self.model.connection.has_replies |= not settings.variable("ACCIDENT_DRY_RUN")
        return Reply(reply["text"], reply["tokens"], sent, self.model)

    def try_to_ask(self, frames: FrameSpec, prompt: str, schema: Schema) -> Reply | None:
        """None if the request fails, for a recipe that can go on without it. `marked` then says so."""
        try:
            return self.ask(frames, prompt, schema)
        except ClipError as error:
            self.failures.append(error)
            return None

    def marked(self, answer: "Answer") -> "Answer":
        """With this session's exchanges in its trace, and its first failure among its problems."""
        answer = answer.but(trace=answer.trace | {"exchanges": self.exchanges})
        return answer.with_error(self.failures[0], is_whole_clip=not self.exchanges) if self.failures else answer

    def distinct(self, frames: FrameSpec) -> list[int]:
        """The indices of the frames that are no repeat of the one before."""
        results = Results([changes, self.clip.digest, frames])
        is_new = results.get()
        if is_new is None and settings.variable("ACCIDENT_DRY_RUN"):
            return list(frames.indices)
        is_new = is_new or results.put(changes(self.frame_cache.peek(frames)))
        return [index for index, is_kept in zip(frames.indices, is_new) if is_kept]

    def _fitted(self, frames: FrameSpec, prompt: str) -> FrameSpec:
        connection = self.model.connection
        if 0 < (most := connection.dialect.most_images) < len(frames.indices):
            frames = replace(frames, indices=thin(frames.indices, most))
        if not connection.context:
            return frames
        prompt_tokens = len(prompt.encode()) // 3 + TEMPLATE_TOKENS  # generous: English runs at four bytes a token
        return frames.fitted(connection.context - self.model.reply_tokens - prompt_tokens)

    def _answer(self, key: str, frames: FrameSpec, prompt: str, schema: Schema) -> Completion:
        connection = self.model.connection
        if verdict := settings.variable("ACCIDENT_DRY_RUN"):
            prompt_tokens, reply_tokens = expected_tokens(frames, prompt, schema, connection.findings())
            upload = len(frames.indices) * frames.size[0] * frames.size[1] * BYTES_PER_PIXEL
            unsent = {
                "unsent_prompt_tokens": prompt_tokens,
                "unsent_reply_tokens": reply_tokens,
                "unsent_bytes": upload,
            }
            return {
                "text": example_reply(schema, verdict),
                "tokens": [],
                "usage": {name: round(unsent[name]) for name in unsent},
            }
        try:
            connection.prepare(len(frames.indices))  # before decoding, so that a missing model is reported at once
            parts = message_parts(self.clip, frames, self.frame_cache.jpegs(frames), prompt)
            reply = connection.generate(parts, schema, *expected_tokens(frames, prompt, schema, connection.findings()))
        except ClipError as error:
            if not isinstance(error, NotAskedError):
                connection.note_refusal(self.clip.digest, error)
            raise
        return store("replies").put(key, reply)


def show_exchanges(clip: Clip, answer: "Answer", frames: int = 8, requests: int = 12) -> None:
    """In a notebook: what the model saw, was asked and said."""
    from IPython.display import display

    for exchange in answer.trace.get("exchanges", [])[:requests]:
        sent = FrameSpec.from_record(exchange["shots"])
        refitted = ", refitted to the context" if "refitted_from" in exchange else ""
        shown = f", of which {frames} are shown" if len(sent.indices) > frames else ""
        print(f"{len(sent.indices)} frames of {sent.size[0]}x{sent.size[1]}{shown}: {sent.tokens:,} tokens{refitted}")
        display(sheet(as_sent(clip, exchange, frames)))
        print(f"{exchange['prompt']}\n\nReply: {exchange['reply']}\n")
