"""The key of a stored reply. It is part of the cache's format: a careless change here loses every stored reply.

What format 1 did not key is added only where it differs from what format 1 did, so its replies are still found.
"""

import hashlib
import json
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

from accident_lib import settings
from accident_lib.cache import store
from accident_lib.clips import Clip
from accident_lib.files import file_digest, stamp
from accident_lib.runtime import edits, sources
from accident_lib.runtime.definitions import definitions_digest
from accident_lib.vlm.backends import backend_module
from accident_lib.vlm.frames import FrameSpec
from accident_lib.vlm.model import Model
from accident_lib.vlm.schemas import Schema

# The code that turns a request's description into what the model sees.
DRAWING = [
    ("accident_lib.vlm.frames", "render"),
    ("accident_lib.vlm.frames", "message_parts"),
    ("accident_lib.vlm.frames", "FrameSpec.pictures"),
    ("accident_lib.video", "Frame.rgb"),
    ("accident_lib.video", "Frame._upright"),
]
SENDING = {
    "server": [
        ("accident_lib.vlm.openai_backend", "request_body"),
        ("accident_lib.vlm.provider_backend", "request_messages"),
        ("accident_lib.vlm.provider_backend", "request_settings"),
    ],
    "transformers": [("accident_lib.vlm.transformers_backend", "answer")],
}
# The digests of that code while it sends what format 1 sent. After an edit that changes no request, put the new ones
# here: `python -m accident_lib.vlm.reply_keys` prints them, and tests/test_format_1.py fails until that is done.
FORMAT_1_CODE = {"server": "cac88881674ddc8b", "transformers": "2afd35113a80fbaf"}
hashing = threading.Lock()


@lru_cache(maxsize=16)
def request_code(backend: str, last_edit: int) -> str:
    """A digest of the code behind a request. A user's back end counts with all the user's modules that it imports."""
    if backend in SENDING:
        return definitions_digest(DRAWING + SENDING[backend])
    found = sources.dependencies([backend_module(backend)]).sources
    own = sorted(source.digest for name, source in found.items() if not name.startswith("accident_lib"))
    return sources.digest([definitions_digest(DRAWING), own])[:16]


def weights_of(name: str) -> list[Any]:
    """The digests of a local model's files, so that a copy of it keeps its replies. They are read once."""
    folder = settings.resolve(name)
    if not folder.is_dir():
        return []
    stamps = stamp(folder)
    key = f"weights {sources.digest([folder, stamps])}"
    with hashing:
        known = store("results").get(key)
        return known or store("results").put(key, [[file, file_digest(Path(folder, file))] for file, _ in stamps])


def reply_key(model: Model, clip: Clip, frames: FrameSpec, prompt: str, schema: Schema) -> str:
    request: dict[str, Any] = {
        "model": [model.name, model.backend, weights_of(model.name)],
        "decoding": {"greedy": True, "reply_tokens": model.reply_tokens, "logprobs": model.logprobs, "schema": schema},
        "prompt": prompt,
        "clip": clip.digest,
        "shots": frames.record(),
    }
    for name, options in (("serve", model.serve), ("request", model.request)):
        if options:
            request[name] = json.dumps(options, sort_keys=True)
    if (code := request_code(model.backend, edits.last_edit)) != FORMAT_1_CODE.get(model.backend):
        request["code"] = code
    return hashlib.sha256(json.dumps(request).encode()).hexdigest()


if __name__ == "__main__":
    print(json.dumps({backend: request_code(backend, 0) for backend in SENDING}))
