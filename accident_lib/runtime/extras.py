"""The large libraries that only some presets need, which a plain install leaves out."""

import importlib
import shlex
import subprocess
import sys
from collections.abc import Iterable
from importlib.util import find_spec

from accident_lib import settings
from accident_lib.errors import RunError, list_some
from accident_lib.runtime.sources import PACKAGE

# The extras of pyproject.toml, and the names by which they are imported.
EXTRAS = {
    "models": {"torch", "torchvision", "transformers", "open_clip", "llguidance", "qwen_vl_utils"},
    "servers": {"openai", "genai_prices", "pydantic_ai"},
    "lab": {"jupyterlab", "ipywidgets"},
    "cluster": {"ray"},
}
FOR_MODELS = EXTRAS["models"] | EXTRAS["servers"]


def install_command(extra: str) -> list[str]:
    checkout = (PACKAGE.parent / "pyproject.toml").exists()
    package = ["--editable", f"{PACKAGE.parent}[{extra}]"] if checkout else [f"accident-lib[{extra}]"]
    return [sys.executable, "-m", "pip", "install", *package]


def require(packages: Iterable[str], purpose: str) -> None:
    """Install what is missing if the environment is Make's own. In the user's, give the command instead."""
    for extra, provided in EXTRAS.items():
        missing = sorted(name for name in provided.intersection(packages) if not find_spec(name))
        if not missing:
            continue
        command = install_command(extra)
        if not settings.variable("ACCIDENT_OWN_VENV"):
            raise RunError(f"{purpose} needs {list_some(missing)}. Install it with:\n  {shlex.join(command)}")
        print(f"{purpose} needs {list_some(missing)}. Installing it, which happens once.", flush=True)
        if subprocess.run([*command, "--quiet"]).returncode:
            raise RunError(f"Installing failed; the cause is above. The command was: {shlex.join(command)}")
        importlib.invalidate_caches()
