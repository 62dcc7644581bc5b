"""An OpenAI-compatible server, such as vLLM. Its address and key come from the environment and reach no output."""

import base64
import json
import re
import threading
import time
from typing import Any

import openai

from accident_lib import settings
from accident_lib.errors import ClipError, NoServerError, RunError, list_some
from accident_lib.vlm.backends import TOP_LOGPROBS, Completion, Part
from accident_lib.vlm.model import Model
from accident_lib.vlm.schemas import Schema

JUNK_ATTEMPTS = 3


def redacted(text: object) -> str:
    """A server may echo the key, and a URL may hold a password."""
    key = settings.variable("OPENAI_API_KEY")
    plain = str(text).replace(key, "***") if len(key) > 5 else str(text)
    return re.sub(r"(?<=://)[^/\s]*@", "", plain)


def explain(error: openai.APIError, url: object) -> RunError:
    status = getattr(error, "status_code", None)
    if status in (401, 403):
        return RunError(redacted(f"{url} refused the key ({status}). Set OPENAI_API_KEY."))
    if status in (404, 405):
        fix = "Check `model`, and that ENDPOINT ends in /v1."
    else:
        fix = "Check ENDPOINT and the server, then run again: answered requests are kept."
    return RunError(redacted(f"{url}: {status or ''} {redacted(error.body or error)[:300]}\n{fix}"))


def listed_models(client: openai.OpenAI) -> dict[str, int] | None:
    """Each model's context, or 0 if it is not told. None from a server that keeps no list."""
    try:
        # Few retries: a wrong URL should stop the run at once.
        body = client.with_options(max_retries=1, timeout=20).get("/models", cast_to=bytes)
        return {entry["id"]: entry.get("max_model_len") or 0 for entry in json.loads(body)["data"]} or None
    except openai.APIError as error:
        if getattr(error, "status_code", 401) in (401, 403):
            raise explain(error, client.base_url) from None
    except (ValueError, LookupError, TypeError):
        pass
    return None


def connect(name: str) -> tuple[openai.OpenAI, int]:
    """The first endpoint with this model, and its context. Some servers answer under any name, which would mislabel."""
    if not settings.variable("ENDPOINT"):
        raise NoServerError(f"No server for {name}. Run `make serve`, or set ENDPOINT to an OpenAI-compatible one.")
    offered: list[str] = []
    for url in settings.variable("ENDPOINT").split():
        if not re.match(r"https?://", url):
            raise RunError(redacted(f"ENDPOINT must be a URL such as http://localhost:8000/v1, not '{url}'."))
        client = openai.OpenAI(
            base_url=url,
            api_key=settings.variable("OPENAI_API_KEY", "none"),
            max_retries=settings.count("RETRIES", 10),
            timeout=settings.count("TIMEOUT", 900),
        )
        listed = listed_models(client) or {name: 0}
        if name in listed:
            return client, listed[name]
        offered += listed
    fix = "Set `model` in PARAMS, or add a server to ENDPOINT."
    raise NoServerError(redacted(f"ENDPOINT serves {list_some(offered)}, not {name}. {fix}"))


def request_body(model: Model, parts: list[Part], schema: Schema) -> dict[str, Any]:
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(part).decode()}"}}
        for part in parts
    ]
    return {
        "model": model.name,
        "messages": [{"role": "user", "content": content}],
        "temperature": 0,  # or the checkpoint's sampling defaults apply
        "max_tokens": model.reply_tokens,
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
    } | ({"logprobs": True, "top_logprobs": TOP_LOGPROBS} if model.logprobs else {})


def read_completion(body: bytes) -> Completion | None:
    """None if it is not a chat completion."""
    try:
        completion = json.loads(body)
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        tokens = [
            (
                each["token"],
                {other["token"]: float(other["logprob"]) for other in [each, *(each.get("top_logprobs") or [])]},
            )
            for each in (choice.get("logprobs") or {}).get("content") or []
        ]
        counts = {
            "prompt_tokens": int(usage.get("prompt_tokens") or 0),
            "reply_tokens": int(usage.get("completion_tokens") or 0),
        }
        text = choice["message"]["content"] or ""
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    if not isinstance(text, str) or choice.get("finish_reason") in ("abort", "error"):
        return None
    return {"text": redacted(text), "tokens": tokens if redacted(text) == text else [], "usage": counts}


class OpenAIBackend:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.client, self.context_tokens = connect(model.name)
        self.slots = threading.Semaphore(settings.concurrency())

    def generate(self, parts: list[Part], schema: Schema) -> Completion:
        """The client retries 429s, 5xx, time-outs and dropped connections with back-off."""
        request = request_body(self.model, parts, schema)
        for attempt in range(JUNK_ATTEMPTS):
            time.sleep(attempt)
            try:
                with self.slots:  # a raw body skips the client's type-driven copy of megabytes of images
                    body = self.client.post("/chat/completions", body=request, cast_to=bytes)
            except openai.APIError as error:
                if getattr(error, "status_code", None) in (400, 413, 422):
                    raise ClipError(f"the server refused the request: {redacted(error.body or error)[:200]}") from None
                raise explain(error, self.client.base_url) from None
            if (reply := read_completion(body)) and reply["text"].strip():
                return reply
        if reply:
            raise ClipError("the reply is empty (a thinking model needs more reply_tokens)")
        raise RunError(redacted(f"{self.client.base_url} does not answer with chat completions. Check ENDPOINT."))
