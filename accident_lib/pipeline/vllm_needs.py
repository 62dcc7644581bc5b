"""What vLLM needs of this machine, checked before anything is installed or downloaded."""

import math
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.pipeline.presets import Step
from accident_lib.runtime.gpus import Gpu, find_gpus

OLDEST_DRIVER, OLDEST_CAPABILITY = 580, 7.5  # of the CUDA 13 wheels
NEWEST_PYTHON = (3, 14)
VLLM_GIB = 9  # on disk
WORKING_GIB = 4  # of each GPU, for activations and CUDA itself
CONTEXT_KIB = {"Qwen3-VL-32B": 256}  # a token's keys and values. For other models only the weights are counted
SAVING_OPTIONS = {"quantization", "cpu_offload_gb", "kv_cache_dtype"}  # with these, our sum does not hold
INSTEAD = """
  MODEL=gemini-3.5-flash         a hosted model, with its key (see docs/models.md)
  ENDPOINT=http://host:8000/v1   an OpenAI-compatible server that has the model
  PRESET=motion                  needs only a CPU"""


def vllm_home() -> Path:
    return settings.resolve(settings.variable("VLLM_VENV", ".venv-vllm"))


def weights_gib(model: str) -> float:
    """From the size in a model's name; 0 if it has none.

    >>> [round(weights_gib(name)) for name in ("Qwen3-VL-32B-Instruct-FP8", "Qwen3-VL-235B-A22B", "MiniCPM-V-4_5")]
    [33, 438, 0]
    """
    billions = re.search(r"[-_](\d+(?:\.\d+)?)b\b", Path(model).name, re.IGNORECASE)
    bytes_each = 1.1 if re.search("fp8|int8", model, re.IGNORECASE) else 2.0
    bytes_each = 0.6 if re.search("awq|gptq|int4|fp4|4bit", model, re.IGNORECASE) else bytes_each
    return float(billions[1]) * 1e9 * bytes_each / 2**30 if billions else 0.0


def require_memory(step: Step, gpus: list[Gpu]) -> None:
    model = step.parameters["model"]
    shared_by = math.prod(step.serve.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "pipeline"))
    count = shared_by * step.serve.get("data_parallel_size", 1)
    if len(gpus) < count:
        raise RunError(
            f"{model} is set to use {count} GPUs, and this machine has {len(gpus)}. Change `serve` in PARAMS."
        )
    token_kib = next((size for family, size in CONTEXT_KIB.items() if family in model), 0)
    context_gib = token_kib * step.parameters.get("context_tokens", 0) / 2**20
    needed = (weights_gib(model) + context_gib) / shared_by + WORKING_GIB
    smallest = min(gpu.memory for gpu in gpus[:count])
    if 0 < smallest < needed and not SAVING_OPTIONS & step.serve.keys():
        raise RunError(
            f"{model} needs about {needed:.0f} GiB on a GPU, and this one has {smallest:.0f}.\n"
            f"Choose a smaller MODEL, lower context_tokens, or spread it with serve.tensor_parallel_size. Or:{INSTEAD}"
        )


def require_toolchain(gpus: list[Gpu]) -> None:
    """For the wheels that we would install. An environment that is already there may have been built for less."""
    faults = {
        f"NVIDIA driver {OLDEST_DRIVER} or later, not {gpus[0].driver}": gpus[0].driver < OLDEST_DRIVER,
        "a GPU no older than the T4": min(gpu.capability for gpu in gpus) < OLDEST_CAPABILITY,
        "Python 3.14 or earlier": sys.version_info[:2] > NEWEST_PYTHON,
        "a C compiler (gcc)": not any(map(shutil.which, [os.environ.get("CC", "gcc"), "clang"])),
        "Python's headers (python3-dev)": not Path(sysconfig.get_path("include"), "Python.h").exists(),
    }
    if lacking := [need for need, is_lacking in faults.items() if is_lacking]:
        raise RunError(f"vLLM needs {' and '.join(lacking)}.\nVLLM_VENV can name a vLLM of your own. Or:{INSTEAD}")


def hub_cache() -> Path:
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")
    return Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub"))


def require_disk(steps: list[Step], is_installed: bool) -> None:
    downloads = {} if is_installed else {vllm_home(): float(VLLM_GIB)}
    for step in steps:
        model = step.parameters["model"]
        folder = Path(step.serve.get("download_dir") or hub_cache(), f"models--{model.replace('/', '--')}")
        there = sum(file.stat().st_size for file in folder.glob("blobs/*")) / 2**30
        if not settings.resolve(model).is_dir():
            downloads[folder] = max(0.0, weights_gib(model) - there)
    disks = {folder: next(filter(Path.exists, folder.absolute().parents)) for folder in downloads}
    for place in disks.values():
        needed = sum(size for folder, size in downloads.items() if disks[folder].stat().st_dev == place.stat().st_dev)
        if (free := shutil.disk_usage(place).free / 2**30) < needed:
            raise RunError(
                f"The downloads need about {needed:.0f} GiB in {place}, which has {free:.0f} free.\n"
                "HF_HOME moves the models' weights, and VLLM_VENV moves vLLM."
            )


def require_machine(steps: list[Step]) -> None:
    """For vLLM to serve each of these steps in turn."""
    gpus = find_gpus()
    if not gpus:
        model = steps[0].parameters["model"]
        raise RunError(
            f"{model} needs an NVIDIA GPU or a server, and this machine has no GPU and no ENDPOINT.{INSTEAD}"
        )
    is_installed = (vllm_home() / "bin/vllm").exists()
    if not is_installed:
        require_toolchain(gpus)
    for step in steps:
        require_memory(step, gpus)
    require_disk(steps, is_installed)
