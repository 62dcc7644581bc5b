"""The package outside its checkout. The environments borrow this one's libraries, which take gigabytes."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from conftest import REPO
from footage import competition

from accident_lib.predictions import read_predictions


def run(*command, **options):
    return subprocess.check_output([str(each) for each in command], text=True, **options)


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_package_writes_a_submission(kind, workspace, drawn, tmp_path):
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        (workspace / name).write_bytes((REPO / name).read_bytes())
    if kind == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, workspace)
        package = next(tmp_path.glob("*.whl"))
    else:
        for arguments in ("init", "add .", "-c user.name=a -c user.email=a@example.org commit -m a"):
            run("git", *arguments.split(), cwd=workspace)
        package = f"git+{workspace.as_uri()}"
    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    script = f"import accident_lib\nprint(accident_lib.predict({str(drawn / 'real_videos/t-bone.mp4')!r}))"
    (tmp_path / "script.py").write_text(script)
    assert "t-bone.mp4: t-bone collision at 3." in run(python, "script.py", cwd=tmp_path)
    folder = tmp_path / "my work"
    run(python.with_name("accident"), "init", folder, cwd=tmp_path)
    assert run(python, "-c", "import accident_lib; print(accident_lib.__file__)", cwd=folder).startswith(str(tmp_path))
    run("make", "submission", f"DATA={drawn}", "LIMIT=1", *([f"PYTHON={python}"] if kind == "git" else []), cwd=folder)
    assert len(read_predictions(folder / "outputs/motion/submission.csv")) == 1 and not (folder / ".venv").exists()

    (folder / "Makefile").write_text("mine")
    assert "Kept, as you have edited them: Makefile" in run(python.with_name("accident"), "init", folder)
    assert (folder / "Makefile").read_text() == "mine"


@pytest.mark.parametrize(("competitions", "datasets"), [("", ""), ("competitions/", "datasets/someone/")])
def test_the_documented_kaggle_cell_runs(workspace, tmp_path, competitions, datasets):
    """But for its install line, and with the preset that needs no GPU."""
    cell = re.search(r"```\n%%bash\n(.*?)```", (REPO / "docs/kaggle.md").read_text(), re.DOTALL)[1]
    competition(tmp_path / f"kaggle/input/{competitions}accident", ["highway"], 2)
    (tmp_path / "kaggle/working").mkdir()
    shutil.move(workspace, tmp_path / f"kaggle/input/{datasets}accident-repo")
    inputs = sorted(tmp_path.glob("kaggle/input/**/*"))
    cell = re.sub(r"(?m)^(python -m pip|echo) .*", "", cell).replace("/kaggle/", f"{tmp_path}/kaggle/")
    cell = cell.replace("/tmp/accident", f"{tmp_path}/copy").replace("PRESET=kaggle", "PRESET=motion")
    run("bash", "-c", cell, env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"})
    assert list(read_predictions(tmp_path / "kaggle/working/submission.csv")) == ["videos/0.mp4"]
    assert sorted(tmp_path.glob("kaggle/input/**/*")) == inputs
