"""A provider's model, through pydantic-ai, which knows each one's protocol, schemas and ways of thinking."""

import asyncio
import threading
import warnings
from functools import cache
from typing import Any

from pydantic_ai import BinaryContent, ModelRequest, ModelSettings, UserPromptPart, exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import infer_provider_class

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.vlm.backends import SERVER_TOP_LOGPROBS, Completion, Part, tokens_in
from accident_lib.vlm.model import Model
from accident_lib.vlm.providers import key_of, split_name, url_of
from accident_lib.vlm.refusals import Dialect, Refusal
from accident_lib.vlm.schemas import Schema

OLLAMA_CONTEXT = 4096  # its default on most GPUs, beyond which it cuts a prompt short and says nothing
SETTING_PREFIXES = ("openai_", "anthropic_", "google_", "openrouter_")


@cache
def event_loop() -> asyncio.AbstractEventLoop:
    """The library's clients are asynchronous, and each belongs to one loop. Our threads share this one."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def request_settings(model: Model, dialect: Dialect, has_logprobs: bool) -> Any:
    """In the user's `request`, a name that pydantic-ai knows is one of its settings, and any other goes in the body."""
    chosen: dict[str, Any] = {"thinking": False}  # or the least that the model allows
    if dialect.limit_field:
        chosen["max_tokens"] = model.reply_tokens + dialect.extra_reply_tokens
    if dialect.temperature:
        chosen["temperature"] = 0
    if dialect.logprobs and model.logprobs and has_logprobs:
        chosen |= {"openai_logprobs": True, "openai_top_logprobs": SERVER_TOP_LOGPROBS}
    for name, value in model.request.items():
        if name in ModelSettings.__annotations__ or name.startswith(SETTING_PREFIXES):
            chosen[name] = value
        else:
            chosen.setdefault("extra_body", {})[name] = value
    return {name: value for name, value in chosen.items() if value is not None}


def request_messages(parts: list[Part]) -> list[ModelRequest]:
    # Anthropic refuses a text that is only white space.
    kept = [part for part in parts if isinstance(part, bytes) or part.strip()]
    content = [BinaryContent(part, media_type="image/jpeg") if isinstance(part, bytes) else part for part in kept]
    return [ModelRequest([UserPromptPart(content)])]


class ProviderBackend:
    def __init__(self, model: Model) -> None:
        provider, name = split_name(model.name)
        assert provider
        if not key_of(provider) and not provider.local_url:
            raise RunError(f"{model.name} needs a key for {provider.name}. Set {provider.key_variables[0]}.")
        if provider.name == "gemini" and "extra_body" in request_settings(model, Dialect(), False):
            raise RunError("For Gemini, `request` takes only pydantic-ai's settings, such as google_thinking_config.")
        access = {"api_key": key_of(provider) or "none", "base_url": url_of(provider) or None}
        self.client = infer_model(f"{provider.library_name}:{name}", lambda kind: infer_provider_class(kind)(**access))
        self.model = model
        self.has_logprobs = provider.name not in ("anthropic", "gemini")
        self.loop = event_loop()
        self.context_tokens = (
            settings.count("OLLAMA_CONTEXT_LENGTH", OLLAMA_CONTEXT) if provider.name == "ollama" else 0
        )
        # We ask for greedy decoding wherever it can be had; the library leaves it out elsewhere, and need not warn.
        warnings.filterwarnings("ignore", "Sampling parameters", UserWarning)

    def generate(self, parts: list[Part], schema: Schema, dialect: Dialect) -> Completion:
        output = ModelRequestParameters()
        if dialect.schema and self.client.profile.get("supports_json_schema_output"):
            held_to = OutputObjectDefinition(schema, "answer", strict=True)
            output = ModelRequestParameters(output_mode="native", output_object=held_to)
        patience = {"max_retries": 0, "timeout": settings.timeout()}
        request = model_request(
            self.client,
            request_messages(parts),
            model_settings=patience | request_settings(self.model, dialect, self.has_logprobs),
            model_request_parameters=output,
            instrument=False,
        )
        try:
            response = asyncio.run_coroutine_threadsafe(request, self.loop).result()
        except exceptions.ModelHTTPError as error:
            raise Refusal(error.status_code, error.body or error, error.retry_after) from None
        except exceptions.ContentFilterError as error:
            raise Refusal(400, f"Content filter: {error}") from None
        except exceptions.UserError as error:
            raise Refusal(400, error) from None
        except exceptions.AgentRunError as error:
            raise Refusal(0, error) from None
        return {
            "text": response.text or "",
            "tokens": tokens_in((response.provider_details or {}).get("logprobs") or []),
            "usage": {"prompt_tokens": response.usage.input_tokens, "reply_tokens": response.usage.output_tokens},
            "finish": response.finish_reason or "stop",
        }
