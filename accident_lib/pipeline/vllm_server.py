"""Starting and stopping vLLM, which lives in an environment of its own because it pins torch."""

import json
import math
import os
import re
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self, TypeVar

from accident_lib import settings
from accident_lib.errors import NoServerError, RunError
from accident_lib.files import SERVER_LOG
from accident_lib.pipeline.presets import Step
from accident_lib.pipeline.vllm_needs import require_machine, vllm_home
from accident_lib.runtime.processes import dies_with_parent

Result = TypeVar("Result")

VLLM = "vllm==0.36.0"  # `make test-vllm` checks our arguments against this release
START_SECONDS = 4 * 3600  # the first start downloads the weights
REQUEST_SECONDS = 24 * 3600  # it counts the wait in the queue, and a time-out would waste the GPU's work
VLLM_SETTINGS = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_ENGINE_READY_TIMEOUT_S": str(START_SECONDS),  # with data parallelism, it would give up after 600
    "VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES": "0",  # no limit: 320 frames can pass its own
}


def require_servers(steps: list[Step]) -> None:
    """Refuse now what is sure to fail after hours of earlier stages."""
    if not any(step.is_served for step in steps):
        return
    from accident_lib.vlm import Model, connection, prices  # only here, as they load OpenCV

    if prices.budget() == 0:
        return
    unanswered = [step for step in steps if step.is_served and not connection.has_answered(step.parameters["model"])]
    for step in unanswered:
        if not step.needs_vllm:
            Model.of(step.parameters).connection.backend()
    if ours := [step for step in unanswered if step.needs_vllm]:
        require_machine(ours)


def install_vllm() -> Path:
    """The bin folder of vLLM's environment, which is made on first use."""
    home = vllm_home()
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
    ours: dict[str, Any] = {"host": "127.0.0.1", "port": port, "limit_mm_per_prompt": {"video": 0}}
    if context_tokens:
        ours["max_model_len"] = context_tokens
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


def cause_in(log: Path) -> str:
    """The first errors of a log. Its last lines only say that the cause is above."""
    lines = log.read_text(errors="replace").splitlines()
    errors = dict.fromkeys(found[0] for line in lines if (found := re.search(r"\b[\w.]*(Error|Exception): .*", line)))
    cause = "\n".join(list(errors)[:3] or lines[-6:])
    return cause + (
        "\nThe model is gated: accept its terms on the hub, and set HF_TOKEN." if "gated" in cause.lower() else ""
    )


@contextmanager
def vllm_server(step: Step, log: Path, private: bool = True) -> Iterator[dict[str, str]]:
    """Serve a step's model on loopback, and yield the environment that reaches it. A private server has its own key."""
    model = step.parameters["model"]
    require_machine([step])
    programs, port = install_vllm(), step.serve.get("port") or free_port()
    key = secrets.token_hex(16) if private else settings.variable("OPENAI_API_KEY")
    command = [
        str(programs / "vllm"),
        *serve_arguments(model, step.parameters.get("context_tokens", 0), port, step.serve),
    ]
    environment = (
        VLLM_SETTINGS | dict(os.environ) | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "VLLM_API_KEY": key}
    )
    print(f"Starting vLLM with {model}; its log is {log}", flush=True)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as stream:
        server = subprocess.Popen(
            dies_with_parent(command), stdout=stream, stderr=stream, env=environment, start_new_session=True
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not healthy(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RunError(f"vLLM did not start: {cause_in(log)}\nIts log is {log}")
            time.sleep(0.5)
        yield {
            "ENDPOINT": f"http://127.0.0.1:{port}/v1",
            "OPENAI_API_KEY": key,
            "TIMEOUT": settings.variable("TIMEOUT", str(REQUEST_SECONDS)),
        }
    finally:
        server.terminate()
        server.wait()


class Servers:
    """One vLLM server at a time. It starts when a request misses the cache, so a fully cached run needs no GPU."""

    def __init__(self, folder: Path) -> None:
        self.log = folder / SERVER_LOG
        self.stack = ExitStack()
        self.started_for: Step | None = None
        self.variables: dict[str, str] = {}  # those that reach the running server
        self.failures: dict[str, RunError] = {}  # a start that failed is not tried again

    def serves(self, step: Step) -> bool:
        """Whether the running server has the step's model and options, and enough context."""
        if not self.started_for:
            return False
        has, wants = (each.parameters.get("context_tokens") or math.inf for each in (self.started_for, step))
        running = self.started_for.parameters["model"], self.started_for.serve
        return running == (step.parameters.get("model"), step.serve) and wants <= has

    def start(self, step: Step) -> None:
        self.stop()
        wanted = repr([step.parameters["model"], step.parameters.get("context_tokens"), step.serve])
        if wanted in self.failures:
            raise self.failures[wanted]
        try:
            self.variables = self.stack.enter_context(vllm_server(step, self.log))
        except RunError as error:
            self.failures[wanted] = error
            raise
        self.started_for = step

    def stop(self) -> None:
        self.stack.close()
        self.started_for = None

    def run(self, step: Step, execute: Callable[[], Result]) -> Result:
        """Call `execute`. If it finds no server, start one and call it again."""
        if not self.serves(step):
            try:
                return execute()
            except NoServerError:
                if not step.needs_vllm:
                    raise
            self.start(step)
        with settings.overridden(self.variables):
            return execute()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
