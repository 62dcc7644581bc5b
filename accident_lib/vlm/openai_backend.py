"""An OpenAI-compatible server, such as vLLM. Its address and key come from the environment and reach no output."""

import base64
import json
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

import openai

from accident_lib import settings
from accident_lib.errors import NoServerError, RunError, list_some
from accident_lib.vlm.backends import SERVER_TOP_LOGPROBS, Completion, Part, tokens_in
from accident_lib.vlm.model import Model
from accident_lib.vlm.providers import PROVIDERS, key_of, redacted, split_name, url_of
from accident_lib.vlm.refusals import Dialect, Refusal
from accident_lib.vlm.schemas import Schema


def listed_models(client: openai.OpenAI) -> dict[str, int] | None:
    """Each model's context, or 0 if it is not told. None from a server that keeps no list."""
    try:
        # Few retries: a wrong URL should stop the run at once.
        listing = json.loads(client.with_options(max_retries=1, timeout=20).get("/models", cast_to=bytes))["data"]
        return {each["id"]: each.get("max_model_len") or each.get("context_length") or 0 for each in listing} or None
    except openai.APIConnectionError as error:
        raise NoServerError(redacted(f"{client.base_url}: {error}\nCheck ENDPOINT and the server.")) from None
    except openai.AuthenticationError:
        raise RunError(redacted(f"{client.base_url} refused the key (401). Set OPENAI_API_KEY.")) from None
    except (openai.APIError, ValueError, LookupError, TypeError):
        return None


def connect(name: str, urls: list[str], key: str) -> tuple[openai.OpenAI, int]:
    """The first server with this model, and its context. Some answer under any name, which would mislabel replies."""
    if not urls:
        prefixes = ", ".join(f"{provider.name}:" for provider in PROVIDERS)
        raise NoServerError(
            f"No server for {name}. Run `make serve`, set ENDPOINT to an OpenAI-compatible one, "
            f"or start the name with a provider: {prefixes}"
        )
    offered: list[str] = []
    for url in urls:
        if not re.match(r"https?://", url):
            raise RunError(redacted(f"ENDPOINT must be a URL such as http://localhost:8000/v1, not '{url}'."))
        client = openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=settings.timeout())
        listed = listed_models(client) or {name: 0}
        for spelling in (name, f"models/{name}", f"{name}:latest"):  # Gemini's and Ollama's
            if spelling in listed:
                return client, listed[spelling]
        offered += listed
    fix = "Set MODEL to one of those, or add a server to ENDPOINT."
    raise NoServerError(redacted(f"ENDPOINT serves {list_some(offered)}, not {name}. {fix}"))


def request_body(name: str, model: Model, parts: list[Part], schema: Schema, dialect: Dialect) -> dict[str, Any]:
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(part).decode()}"}}
        for part in parts
    ]
    body: dict[str, Any] = {"model": name, "messages": [{"role": "user", "content": content}]}
    if dialect.temperature:
        body["temperature"] = 0  # or the checkpoint's sampling defaults apply
    if dialect.limit_field:
        body[dialect.limit_field] = model.reply_tokens + dialect.extra_reply_tokens
    if dialect.schema:
        held_to = {"name": "answer", "schema": schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": held_to}
    if dialect.logprobs and model.logprobs:
        body |= {"logprobs": True, "top_logprobs": SERVER_TOP_LOGPROBS}
    return {field: value for field, value in (body | model.request).items() if value is not None}


def read_completion(body: bytes) -> Completion:
    try:
        completion = json.loads(body)
        if isinstance(completion.get("error"), dict):  # a gateway may pass a failure on under status 200
            code = completion["error"].get("code")
            raise Refusal(code if isinstance(code, int) else 500, completion["error"])
        choice = completion["choices"][0]
        usage = completion.get("usage") or {}
        prompt_tokens = int(usage.get("prompt_tokens") or 0)
        # Some servers count a model's thoughts only in the total.
        reply_tokens = max(
            int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - prompt_tokens
        )
        reply: Completion = {
            "text": "" + (choice["message"].get("content") or ""),
            "tokens": tokens_in((choice.get("logprobs") or {}).get("content") or []),
            "usage": {"prompt_tokens": prompt_tokens, "reply_tokens": reply_tokens},
            "finish": "content_filter" if choice["message"].get("refusal") else choice.get("finish_reason") or "stop",
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Refusal(200, "The answer is not a chat completion.") from None
    return reply


def seconds_to_wait(header: str) -> float | None:
    """A Retry-After header is a number of seconds, or a date."""
    try:
        return float(header) if header[:1].isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return None


class OpenAIBackend:
    def __init__(self, model: Model) -> None:
        self.model = model
        provider, self.name = split_name(model.name)
        urls = [url_of(provider)] if provider else settings.variable("ENDPOINT").split()
        key = key_of(provider) if provider else settings.variable("OPENAI_API_KEY")
        self.client, self.context_tokens = connect(self.name, urls, key or "none")

    def generate(self, parts: list[Part], schema: Schema, dialect: Dialect) -> Completion:
        request = request_body(self.name, self.model, parts, schema, dialect)
        try:
            # A raw body skips the client's type-driven copy of megabytes of images.
            return read_completion(self.client.post("/chat/completions", body=request, cast_to=bytes))
        except openai.APIStatusError as error:
            wait = seconds_to_wait(error.response.headers.get("retry-after", ""))
            raise Refusal(error.status_code, error.body or error, wait) from None
        except openai.APIError as error:
            raise Refusal(0, error) from None
