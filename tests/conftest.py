import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from accident_lib.cli.invocation import VARIABLES
from accident_lib.settings import MACHINE_SETTINGS
from accident_lib.synthetic.scenes import draw_demo
from accident_lib.vlm.providers import KEY_VARIABLES, PROVIDERS

REPO = Path(__file__).parents[1]
OUR_VARIABLES = [*VARIABLES, *MACHINE_SETTINGS, *KEY_VARIABLES, "ACCIDENT_OWN_VENV", "MAKEFLAGS", "MAKELEVEL"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    """Each test has an empty cache, and none of the user's settings."""
    for name in OUR_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for provider in PROVIDERS:  # no test may reach a real service
        monkeypatch.setenv(provider.url_variable, "http://127.0.0.1:9/v1")
    monkeypatch.setenv("CACHE", str(tmp_path / "cache"))


@pytest.fixture
def workspace(tmp_path):
    """A copy of the project that a test may edit."""
    copy = tmp_path / "project"
    for name in ("accident_lib", "notebooks"):
        shutil.copytree(REPO / name, copy / name)
    shutil.copy(REPO / "Makefile", copy)
    return copy


def make_command(target, **variables):
    return ["make", target, f"PYTHON={sys.executable}", *(f"{name}={value}" for name, value in variables.items())]


def make(target, fails=False, cwd=REPO, **variables):
    """Run a Make target, check how it ended, and return all that it printed."""
    done = subprocess.run(
        make_command(target, **variables),
        cwd=cwd,
        env=os.environ,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """The demo's five labelled clips."""
    folder = tmp_path_factory.mktemp("drawn")
    draw_demo(folder)
    return folder


@pytest.fixture(scope="session")
def shared():
    """Third-party clips and labels, which are not part of the repo."""
    folder = REPO.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder
