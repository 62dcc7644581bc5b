"""All that is learned about a model while it is used: its back end, its limits, its trial and how it is faring."""

import json
import threading
import time
from dataclasses import asdict
from functools import cached_property
from typing import Any

from accident_lib import settings
from accident_lib.cache import store
from accident_lib.errors import ClipError, NoServerError, NotAskedError, RunError
from accident_lib.runtime import edits, extras, sources
from accident_lib.vlm import trial
from accident_lib.vlm.backends import Completion, Part, backend_class, backend_module
from accident_lib.vlm.bill import current_bill
from accident_lib.vlm.model import Model
from accident_lib.vlm.prices import budget
from accident_lib.vlm.providers import split_name
from accident_lib.vlm.refusals import Dialect
from accident_lib.vlm.reply_keys import request_code, weights_of
from accident_lib.vlm.schemas import Schema
from accident_lib.vlm.sender import Expected, Sender, TooManyImages, stored_dialect
from accident_lib.vlm.trial import Probe, Trial
from accident_lib.workers import say

STAND_IN_CONTEXT = 760  # tokens: four small frames, which take a stand-in a few seconds
MARGIN = 2.0  # on a prompt's expected tokens: a picture that just starts another row of tiles costs that much more
HOPELESS_CLIPS = 5  # refused before any request is answered


def has_answered(name: str) -> bool:
    """Whether the cache holds any reply of this model. If not, a run is sure to need it."""
    return bool(store("replies").get(f"model {name}"))


class Connection:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.lock = threading.RLock()
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget all that is not stored: in Jupyter, the server may have changed since the last cell."""
        self.backends: dict[Any, Any] = {}
        self.trial_failure: RunError | None = None
        self.largest_excess = 1.0  # of the server's count over the one that we expected
        self.refused_clips: set[str] = set()
        self.has_replies = False
        vars(self).pop("context", None)

    def backend(self) -> Any:
        """Made once for each server and each version of its class. A server's is inside a `Sender`."""
        with self.lock:
            if not self.backends:
                module = backend_module(self.model.backend, self.model.name)
                extras.require(sources.dependencies([module]).packages & extras.FOR_MODELS, self.model.name)
            kind = backend_class(self.model.backend, self.model.name)
            wanted = kind, *map(settings.variable, ["OPENAI_API_KEY", *settings.MACHINE_SETTINGS])
            if wanted not in self.backends:
                backend = kind(self.model)
                self.backends[wanted] = Sender(self.model, backend) if self.model.backend == "server" else backend
            return self.backends[wanted]

    @cached_property
    def context(self) -> int:
        """The tokens that a request may hold, or 0 for no known limit."""
        given = self.model.context_tokens or (STAND_IN_CONTEXT if self.model.is_stand_in else 0)
        if given and self.model.backend != "server":
            return given
        return min(filter(None, [given, self._own_context(is_needed=not given)]), default=0)

    def _own_context(self, is_needed: bool) -> int:
        """It is stored, so that a rerun needs neither a server nor a model."""
        key = f"context {self.model.backend} {self.model.name}"
        stored = store("replies").get(key)
        provider, _ = split_name(self.model.name)
        if provider and not provider.local_url:
            return 0  # a hosted model's is far more than we ever send
        if settings.variable("ACCIDENT_DRY_RUN") or budget() == 0:
            return stored or 0
        if self.model.backend != "server" and stored is not None:
            return stored
        try:
            return store("replies").put(key, self.backend().context_tokens)
        except NoServerError:
            if stored is None and is_needed:
                raise
            return stored or 0

    @property
    def dialect(self) -> Dialect:
        return stored_dialect(self.model) or Dialect()

    def _trial_key(self) -> str:
        model = self.model
        named = [model.name, model.backend, weights_of(model.name), model.serve, model.request]
        code = request_code(model.backend, edits.last_edit)
        return f"trial {sources.digest([json.dumps(named, sort_keys=True), code, trial.PROBES])}"

    def findings(self) -> Trial:
        """Of the trial, if there has been one."""
        record = store("replies").get(self._trial_key()) if self.model.trial else None
        return Trial(**record) if record else Trial()

    def ensure_tried(self) -> None:
        """Called before the first request that misses the cache, so a cached run asks nothing."""
        with self.lock:
            current_bill().require_open()
            if self.trial_failure:
                raise self.trial_failure
            if not self.model.trial or self.model.is_stand_in or self.findings().passed:
                return
            excess: list[float] = []
            try:
                found = trial.try_model(lambda probe: self._probe(probe, excess))
            except NotAskedError:
                raise
            except ClipError as error:
                fix = "Check that MODEL takes images, and any `request` fields. `trial: false` skips the trial."
                self.trial_failure = RunError(f"{self.model.name} failed its trial: {error}\n{fix}")
                raise self.trial_failure from None
            store("replies").put(self._trial_key(), asdict(found))
            say(self.in_words())

    def _probe(self, probe: Probe, excess: list[float]) -> tuple[Completion, float] | None:
        """`excess` collects how far the server's counts exceed ours, which bounds the cost of the next probe."""
        key = f"{self._trial_key()} {probe.name}"
        tokens = Trial().prompt_tokens(probe.prompt, len(probe.shows_square), probe.size)
        if not (stored := store("replies").get(key)):
            most = 2 * MARGIN * max(excess) * tokens if excess else trial.UNTRIED_IMAGE
            started = time.monotonic()
            try:
                reply = self._generate(probe.parts(), probe.schema, Expected(tokens, 20, most))
            except TooManyImages:
                return None
            stored = store("replies").put(key, [reply, time.monotonic() - started])
        excess.append(max(1.0, stored[0]["usage"].get("prompt_tokens", 0) / tokens))
        return stored[0], stored[1]

    def _generate(self, parts: list[Part], schema: Schema, expected: Expected) -> Completion:
        backend = self.backend()
        return backend.send(parts, schema, expected) if isinstance(backend, Sender) else backend.generate(parts, schema)

    def prepare(self, images: int) -> None:
        """Make sure that a request of so many images can be sent."""
        current_bill().require_open()
        self.backend()
        self.ensure_tried()
        if 0 < self.dialect.most_images < images:
            raise TooManyImages

    def generate(self, parts: list[Part], schema: Schema, prompt_tokens: float, reply_tokens: float) -> Completion:
        """The tokens are those that the server is expected to count."""
        expected = Expected(prompt_tokens, reply_tokens, MARGIN * self.largest_excess * prompt_tokens)
        reply = self._generate(parts, schema, expected)
        self.largest_excess = max(self.largest_excess, reply["usage"].get("prompt_tokens", 0) / prompt_tokens)
        if not has_answered(self.model.name):
            store("replies").put(f"model {self.model.name}", True)
        return reply

    def note_refusal(self, clip: str, error: ClipError) -> None:
        """A server that refuses the first few clips would refuse them all."""
        self.refused_clips.add(clip)
        if len(self.refused_clips) >= HOPELESS_CLIPS and not self.has_replies:
            raise RunError(f"None of the first {HOPELESS_CLIPS} clips was answered: {error}")

    def in_words(self) -> str:
        """What the trial and the server's refusals have shown; empty if nothing has."""
        findings = self.findings()
        parts = [findings.in_words()] if findings.passed else []
        if differences := self.dialect.differences():
            parts.append(f"its requests have {', '.join(differences)}")
        return f"{self.model.name}: {'; '.join(parts)}." if parts else ""
