"""What a server says no to, and the request that it might accept instead.

Servers give their reasons only in prose, so this is the one place that reads meaning out of an error's text.
"""

import re
from dataclasses import dataclass, replace

from accident_lib.vlm.providers import redacted

ROOM_TO_THINK = 4096  # tokens added to a reply's limit, once a reply has been cut off
TOO_MANY = r"at most|maximum|\bmax\b|more than|too many|limit|exceed|up to"
# What a refusal is about, and the setting that helps.
ADVICE = {
    r"context|too long|max_model_len|too many tokens": "Lower context_tokens to what the server allows.",
    r"too large|body size|payload|exceed.*bytes": "Lower longest_side, max_frames or token_budget.",
    r"out of memory|\boom\b": "Lower CONCURRENCY or context_tokens.",
    r"moderat|content.?(filter|policy|management)|safety|flagged|inappropriate": "The service's moderation stopped it.",
}


@dataclass(frozen=True)
class Dialect:
    """What a server accepts. Each field starts at what vLLM does."""

    logprobs: bool = True
    temperature: bool = True
    limit_field: str = "max_tokens"  # or "max_completion_tokens", or none
    schema: bool = True
    extra_reply_tokens: int = 0
    most_images: int = 0  # 0 for no known limit

    def differences(self) -> list[str]:
        """In words, how this differs from what was first sent."""
        differences = {
            "no log-probabilities": not self.logprobs,
            "no temperature": not self.temperature,
            self.limit_field or "no limit on a reply's length": self.limit_field != "max_tokens",
            "no JSON schema": not self.schema,
            f"{self.extra_reply_tokens:,} more tokens for a reply": self.extra_reply_tokens,
            f"at most {self.most_images} images": self.most_images,
        }
        return [words for words, holds in differences.items() if holds]


class Refusal(Exception):
    """A request that got no reply. The status is HTTP's, or 0 if the connection failed."""

    def __init__(self, status: int, reason: object, retry_after: float | None = None) -> None:
        self.status = status
        self.reason = " ".join(redacted(reason).split())[:300]
        self.retry_after = retry_after
        super().__init__(f"{status or ''} {self.reason}".strip())

    def mentions(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.reason, re.IGNORECASE))

    @property
    def is_out_of_credit(self) -> bool:
        return self.status == 402 or self.mentions("insufficient_quota|credit balance is too low|arrearage")

    @property
    def is_about_the_key(self) -> bool:
        return self.status == 401 or (self.status in (400, 403) and self.mentions(r"api.?key"))

    @property
    def may_pass(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status in (0, 200, 408, 409, 429) or (self.status >= 500 and not self.advice)

    @property
    def advice(self) -> str:
        """Empty unless the fault lies in this one request's size or content."""
        found = next((advice for pattern, advice in ADVICE.items() if self.mentions(pattern)), "")
        return found or (ADVICE[r"too large|body size|payload|exceed.*bytes"] if self.status == 413 else "")


def without_limit_field(dialect: Dialect) -> Dialect:
    return replace(dialect, limit_field="max_completion_tokens" if dialect.limit_field == "max_tokens" else "")


def adapted(dialect: Dialect, refusal: Refusal, images: int) -> Dialect:
    """Without what the refusal names. It is unchanged if that is nothing that we can do without."""
    if refusal.mentions(r"images|image\(s\)|image (count|number|limit)") and refusal.mentions(TOO_MANY) and images > 1:
        smaller = [number for number in map(int, re.findall(r"\b\d+\b", refusal.reason)) if 0 < number < images]
        return replace(dialect, most_images=max(smaller, default=images // 2))
    if refusal.advice:
        return dialect
    if refusal.mentions("log.?prob") and dialect.logprobs:
        return replace(dialect, logprobs=False)
    if refusal.mentions("temperature") and dialect.temperature:
        return replace(dialect, temperature=False)
    if dialect.limit_field and refusal.mentions(dialect.limit_field):
        return without_limit_field(dialect)
    if refusal.mentions("response.?format|schema|strict|structured|grammar"):
        return replace(dialect, schema=False)
    return dialect


def guesses(dialect: Dialect) -> list[Dialect]:
    """For a server that does not say what it refuses: without each optional field in turn, and then without all."""
    plainest = replace(dialect, logprobs=False, temperature=False, schema=False)
    return [
        replace(dialect, logprobs=False),
        replace(dialect, temperature=False),
        without_limit_field(dialect),
        replace(dialect, schema=False),
        plainest,
        without_limit_field(plainest),
    ]
