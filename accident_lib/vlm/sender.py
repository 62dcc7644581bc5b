"""Getting one request answered by a server: within the budget, in the server's dialect, and through passing trouble."""

import random
import threading
import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from accident_lib import settings
from accident_lib.cache import store
from accident_lib.errors import ClipError, NotAskedError, RunError
from accident_lib.runtime.sources import digest
from accident_lib.vlm.backends import Completion, Part
from accident_lib.vlm.bill import current_bill
from accident_lib.vlm.model import Model
from accident_lib.vlm.prices import Price, budget, price_of
from accident_lib.vlm.providers import redacted, split_name
from accident_lib.vlm.refusals import ROOM_TO_THINK, Dialect, Refusal, adapted, guesses
from accident_lib.vlm.schemas import Schema
from accident_lib.workers import say

LONGEST_WAIT = 6 * 3600  # seconds that a Retry-After may ask for
JUNK_ATTEMPTS = 3


class TooManyImages(Exception):
    """The server's limit is now known, so the request can be made again with fewer."""


class Refused(ClipError):
    """The server will not answer this request."""


@dataclass(frozen=True)
class Expected:
    """A request's tokens, before it is sent."""

    prompt: float
    reply: float
    most_prompt: float


def server_id() -> str:
    return digest(settings.variable("ENDPOINT"))[:16] if settings.variable("ENDPOINT") else ""


def stored_dialect(model: Model) -> Dialect | None:
    """What this model's server was found to accept. Another ENDPOINT starts afresh."""
    record = store("replies").get(f"dialect {model.name}")
    return Dialect(**record["dialect"]) if record and server_id() in ("", record["server"]) else None


class Sender:
    def __init__(self, model: Model, backend: Any) -> None:
        self.model = model
        self.backend = backend
        self.context_tokens: int = backend.context_tokens
        self.accepted = stored_dialect(model)  # None until a request has been answered
        self.dialect = self.accepted or Dialect()
        self.price = price_of(model.name)
        self.slots = threading.Semaphore(settings.concurrency())
        self.lock = threading.Lock()
        self.resume_at = 0.0  # on the monotonic clock: every thread honours a Retry-After
        self.answered = 0
        provider, _ = split_name(model.name)
        self.place = provider.name if provider else redacted(settings.variable("ENDPOINT"))
        self.key_variable = provider.key_variables[0] if provider else "OPENAI_API_KEY"

    def send(self, parts: list[Part], schema: Schema, expected: Expected) -> Completion:
        images = sum(isinstance(part, bytes) for part in parts)
        dialect = first = self.dialect
        untried = [] if self.accepted else guesses(dialect)
        while True:
            try:
                reply = self._patiently(parts, schema, dialect, expected)
            except Refusal as refusal:
                changed = adapted(dialect, refusal, images)
                if changed.most_images != dialect.most_images:
                    self._remember(replace(self.dialect, most_images=changed.most_images))
                    raise TooManyImages from None
                if changed == dialect and (refusal.advice or not untried):
                    raise Refused(f"the server refused the request: {refusal} {refusal.advice}".strip()) from None
                dialect = changed if changed != dialect else untried.pop(0)
                continue
            if reply["finish"] == "length" and not dialect.extra_reply_tokens:
                dialect = replace(dialect, extra_reply_tokens=ROOM_TO_THINK)
                continue
            if dialect != first or not self.accepted:
                self._remember(replace(dialect, most_images=self.dialect.most_images))
            return usable(reply)

    def _remember(self, dialect: Dialect) -> None:
        self.accepted = self.dialect = dialect
        store("replies").put(f"dialect {self.model.name}", {"server": server_id(), "dialect": asdict(dialect)})

    def _patiently(self, parts: list[Part], schema: Schema, dialect: Dialect, expected: Expected) -> Completion:
        """Wait out whatever may pass. The refusals that are left are about this request."""
        answered_before = self.answered
        failures = 0
        while True:
            try:
                return self._billed(parts, schema, dialect, expected)
            except Refusal as refusal:
                self._stop_if_hopeless(refusal)
                if not refusal.may_pass:
                    raise
                failures += 1
                if failures > (JUNK_ATTEMPTS if refusal.status == 200 else settings.count("RETRIES", 10)):
                    raise self._given_up(refusal, others_get_through=self.answered > answered_before) from None
                self._wait(refusal, failures)

    def _stop_if_hopeless(self, refusal: Refusal) -> None:
        if refusal.is_out_of_credit:
            current_bill().closed = f"not asked, as the account is out of credit ({refusal})"
            raise NotAskedError(current_bill().closed)
        if refusal.is_about_the_key:
            raise RunError(f"{self.place} refused the key ({refusal}). Set {self.key_variable}.")
        if refusal.status in (404, 405):
            raise RunError(f"{self.place}: {refusal}\nCheck the model's name, and that an ENDPOINT ends in /v1.")
        if (refusal.retry_after or 0) > LONGEST_WAIT:
            current_bill().closed = f"not asked, as the server wants a wait of over {LONGEST_WAIT // 3600} hours"
            raise NotAskedError(current_bill().closed)

    def _given_up(self, refusal: Refusal, others_get_through: bool) -> Exception:
        if others_get_through and refusal.status != 429:
            return Refused(f"the server kept failing on this request: {refusal}")
        fix = "Lower CONCURRENCY" if refusal.status == 429 else "Check ENDPOINT and the server"
        return RunError(f"{self.place}: {refusal}\n{fix}, then run again: answered requests are kept.")

    def _wait(self, refusal: Refusal, failures: int) -> None:
        if not refusal.retry_after:
            time.sleep(min(0.25 * 2**failures, 8) * random.uniform(0.75, 1))
            return
        with self.lock:
            until = time.monotonic() + refusal.retry_after
            if until > self.resume_at + 1 and refusal.retry_after >= 2:
                say(f"{self.place} asks us to wait {refusal.retry_after:.0f} s ({refusal.status}). Waiting.")
            self.resume_at = max(self.resume_at, until)

    def _billed(self, parts: list[Part], schema: Schema, dialect: Dialect, expected: Expected) -> Completion:
        """One attempt."""
        if budget() and not self.price:
            raise RunError(f'BUDGET needs the price of {self.model.name}. Give PRICE="IN OUT", for a million tokens.')
        price = self.price or Price(0, 0)
        most = price.of(expected.most_prompt, self.model.longest_reply(dialect))
        bill = current_bill()
        with self.slots:
            time.sleep(max(0, self.resume_at - time.monotonic()))
            bill.reserve(most)
            try:
                reply: Completion = self.backend.generate(parts, schema, dialect)
            except BaseException as error:
                # An error status is not billed. After a time-out or a dropped connection, nobody knows.
                bill.settle(most, 0 if isinstance(error, Refusal) and error.status > 200 else most)
                raise
            is_counted = reply["usage"]["prompt_tokens"] > 0
            usage = (
                reply["usage"]
                if is_counted
                else {"prompt_tokens": round(expected.prompt), "reply_tokens": round(expected.reply)}
            )
            dollars = price.of(usage["prompt_tokens"], usage["reply_tokens"])
            bill.settle(most, dollars, requests=1, uncounted=int(not is_counted), **usage)
        if reply["finish"] in ("abort", "error"):
            raise Refusal(500, "The server gave up on the request.")
        self.answered += 1
        return reply


def usable(reply: Completion) -> Completion:
    """A reply that is whole, without any key that it echoes."""
    if reply["finish"] == "content_filter":
        raise Refused("the service's moderation stopped the reply")
    if reply["finish"] == "length":
        raise Refused("the reply was cut off (raise reply_tokens)")
    if not reply["text"].strip():
        raise Refused("the reply is empty")
    text = redacted(reply["text"])
    return {"text": text, "tokens": reply["tokens"] if text == reply["text"] else [], "usage": reply["usage"]}
