"""Starting and stopping vLLM, which lives in an environment of its own because it pins torch."""

import json
import math
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.lifetime import tethered
from accident_lib.presets import Step
from accident_lib.vlm import has_answered

VLLM = "vllm==0.36.0"  # `make test-vllm` checks our arguments against this release
START_SECONDS = 4 * 3600  # the first start downloads the weights


def served(steps: list[Step]) -> list[Step]:
    return [step for step in steps if step.parameters.get("backend") == "server"]


def require_gpus(step: Step) -> None:
    listing = shutil.which("nvidia-smi") and subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    found = sum(line.startswith("GPU") for line in (listing or "").splitlines())
    needed = math.prod(step.serve.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "pipeline", "data"))
    model = step.parameters["model"]
    if not found:
        raise RunError(
            f"{model} needs an NVIDIA GPU or a server, and this machine has no GPU and no ENDPOINT. Instead:\n"
            "  ENDPOINT=http://host:8000/v1   use an OpenAI-compatible server that has the model\n"
            "  PRESET=motion                  needs only a CPU\n"
            "  make demo                      runs every stage on small models"
        )
    if found < needed:
        raise RunError(f"{model} is set to use {needed} GPUs, and this machine has {found}. Change `serve` in PARAMS.")


def require_servers(steps: list[Step]) -> None:
    """Refuse now what is sure to fail after hours of earlier stages."""
    for step in served(steps):
        if has_answered(step.parameters["model"]):
            continue
        if settings.variable("ENDPOINT"):
            from accident_lib.server_backend import prepare

            prepare(step.parameters["model"])
        else:
            require_gpus(step)


def install_vllm() -> Path:
    """The bin folder of vLLM's environment, which is made on first use."""
    home = settings.resolve(settings.variable("VLLM_VENV", ".venv-vllm"))
    if not (home / "bin/vllm").exists():
        print(f"Installing {VLLM} into {home} (about 9 GB)", flush=True)
        for command in ([sys.executable, "-m", "venv", str(home)], [str(home / "bin/pip"), "install", "--quiet", VLLM]):
            if subprocess.run(command).returncode:
                raise RunError(
                    f"Installing vLLM into {home} failed; the cause is above. ENDPOINT uses a server instead."
                )
    return home / "bin"


def serve_arguments(model: str, context_tokens: int, port: int, options: dict[str, Any]) -> list[str]:
    """`options` are vLLM's own, from the preset's `serve`."""
    ours = {"host": "127.0.0.1", "port": port, "max_model_len": context_tokens, "limit_mm_per_prompt": {"video": 0}}
    arguments = ["serve", model]
    for name, value in (ours | options).items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            arguments += [f"--{flag}", value if isinstance(value, str) else json.dumps(value)]
    return arguments


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def healthy(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def vllm_server(step: Step, log: Path, private: bool = True) -> Iterator[dict[str, str]]:
    """Serve a step's model on loopback, and yield the environment that reaches it. A private server has its own key."""
    model = step.parameters["model"]
    require_gpus(step)
    programs, port = install_vllm(), step.serve.get("port") or free_port()
    key = secrets.token_hex(16) if private else settings.variable("OPENAI_API_KEY")
    command = [str(programs / "vllm"), *serve_arguments(model, step.parameters["context_tokens"], port, step.serve)]
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "VLLM_API_KEY": key}
    print(f"Starting vLLM with {model}; its log is {log}", flush=True)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as stream:
        server = subprocess.Popen(
            tethered(command), stdout=stream, stderr=stream, env=environment, start_new_session=True
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                ending = "\n".join(log.read_text(errors="replace").splitlines()[-6:])
                raise RunError(f"vLLM did not start. Its log {log} ends:\n{ending}")
            time.sleep(0.5)
        yield {"ENDPOINT": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": key}
    finally:
        server.terminate()
        server.wait()
