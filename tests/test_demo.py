import re
import subprocess
import sys

from conftest import make

from accident_lib.predictions import read_predictions


def test_the_demo_runs_every_stage_and_then_every_notebook_runs_with_its_defaults(workspace, monkeypatch):
    monkeypatch.delenv("CACHE")
    output = make("demo", cwd=workspace, LIMIT=2)
    stages = [file.stem for file in workspace.glob("notebooks/[123]*.ipynb")]
    assert all(re.search(rf"^{stage} +(\d\.\d{{3}} +){{4}}", output, re.MULTILINE) for stage in stages), output
    assert re.search(r"^24_focus .*wiring check$", output, re.MULTILINE) and "report.html" in output
    for preset in ("baseline", "motion", "winner", "focus"):
        answers = read_predictions(workspace / f"outputs/demo/{preset}/submission.csv")
        assert [answer.status for answer in answers.values()] == ["ok"] * 2

    monkeypatch.setenv("PYTHONPATH", str(workspace))
    notebooks = sorted(file.name for file in workspace.glob("notebooks/*.ipynb"))
    subprocess.run([sys.executable, "-m", "jupyter", "execute", *notebooks], cwd=workspace / "notebooks", check=True)
    assert all((workspace / f"outputs/scratch/{stage}/predictions.csv").exists() for stage in stages)
