"""The services that a model's name can stand for, when no ENDPOINT is given."""

import os
import re
from typing import NamedTuple

from accident_lib import settings


class Provider(NamedTuple):
    name: str  # the prefix of a model's name
    library_name: str  # in pydantic-ai; empty for one that our own client speaks to
    price_list: str  # in genai-prices
    key_variables: tuple[str, ...]
    url_variable: str  # moves it, as for another region or a proxy
    local_url: str = ""  # of a server on this machine, which needs no key
    plain_names: str = "(?!)"  # a pattern for the names that need no prefix


PROVIDERS = [
    Provider("openai", "openai-chat", "openai", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", plain_names=r"gpt-|o\d"),
    Provider(
        "anthropic", "anthropic", "anthropic", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", plain_names="claude-"
    ),
    Provider(
        "gemini",
        "google",
        "google",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        plain_names="gemini-",
    ),
    Provider("openrouter", "openrouter", "openrouter", ("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL"),
    Provider("dashscope", "alibaba", "", ("DASHSCOPE_API_KEY",), "DASHSCOPE_BASE_URL"),
    Provider("ollama", "ollama", "", ("OLLAMA_API_KEY",), "OLLAMA_BASE_URL", "http://127.0.0.1:11434/v1"),
    Provider("llamacpp", "", "", ("LLAMACPP_API_KEY",), "LLAMACPP_BASE_URL", "http://127.0.0.1:8080/v1"),
]
KEY_VARIABLES = [name for provider in PROVIDERS for name in provider.key_variables]


def split_name(name: str) -> tuple[Provider | None, str]:
    """A model's provider, and its name there. A hub name, a folder or a name for ENDPOINT has no provider.

    >>> [(provider and provider.name, own) for provider, own in map(split_name, ["ollama:a:8b", "gpt-5.5", "Qwen/b"])]
    [('ollama', 'a:8b'), ('openai', 'gpt-5.5'), (None, 'Qwen/b')]
    """
    if settings.variable("ENDPOINT") or os.path.isdir(settings.resolve(name)):
        return None, name
    for provider in PROVIDERS:
        if prefix := re.match(f"{provider.name}[:/]", name):
            return provider, name[prefix.end() :]
        if "/" not in name and re.match(provider.plain_names, name):
            return provider, name
    return None, name


def key_of(provider: Provider) -> str:
    return next(filter(None, map(settings.variable, provider.key_variables)), "")


def url_of(provider: Provider) -> str:
    """Empty for a hosted service at its usual address."""
    return settings.variable(provider.url_variable, provider.local_url)


def redacted(text: object) -> str:
    """A server may echo a key, and a URL may hold a password."""
    plain = str(text)
    for key in map(settings.variable, KEY_VARIABLES):
        plain = plain.replace(key, "***") if len(key) > 5 else plain
    return re.sub(r"(?<=://)[^/\s]*@", "", plain)
