"""Where in-process models run, in which precision, and how they are loaded."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from accident_lib import settings
from accident_lib.errors import RunError, unknown
from accident_lib.files import stamp
from accident_lib.runtime import extras
from accident_lib.runtime.gpus import find_gpus
from accident_lib.workers import say

PRECISIONS = ("auto", "float32", "bfloat16", "float16")
one_at_a_time = threading.RLock()  # clips run in threads; a model takes the whole device


@cache
def device() -> str:
    import torch

    if not torch.cuda.is_available() and find_gpus():
        say(
            "This machine has an NVIDIA GPU that PyTorch cannot use (is the driver too old?), so models run on the CPU."
        )
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


@cache
def dtype(precision: str) -> Any:
    """The torch type for a precision. The automatic one is 16 bits where the hardware computes in them."""
    import torch

    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    if precision != "auto":
        return getattr(torch, precision)
    if device() == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device() == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


@cache
def load(loader: Callable[..., Any], stamps: str, name: str, *options: Any) -> Any:
    """`stamps` keys the cache, so that a replaced file is loaded again."""
    try:
        return loader(name, *options)
    except RunError:
        raise
    except Exception as error:  # each library has its own for a missing, damaged or unreachable model
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise RunError(f"Cannot load {name}: {cause}\nCheck the name and the network, or give a local copy.") from None


@contextmanager
def using(loader: Callable[..., Any], name: str, *options: Any) -> Iterator[Any]:
    """What `loader(name, *options)` returns, loaded once, for inference by one thread at a time."""
    with one_at_a_time:
        extras.require(["torch"], name)
        import torch

        stamps = [stamp(settings.resolve(each)) for each in (name, *options) if each and isinstance(each, str)]
        loaded = load(loader, repr(stamps), name, *options)
        with torch.inference_mode():
            yield loaded
