import re
import subprocess
import sys

from conftest import make

from accident_lib.predictions import read_predictions, read_summary


def test_the_demo_ends_at_its_report_and_then_every_notebook_runs_in_order(workspace, monkeypatch):
    monkeypatch.delenv("CACHE")
    output = make("demo", cwd=workspace, LIMIT=2)
    assert re.search(r"^11_motion +(\d\.\d{3} +){4}", output, re.MULTILINE), output
    assert output.strip().endswith("outputs/demo/motion/report.html")

    # RetinaNet's weights come from a site that a test cannot count on.
    snap = workspace / "notebooks/31_bbox_snap.ipynb"
    snap.write_text(
        snap.read_text()
        .replace(r"= \"retinanet", r"= \"detr")
        .replace("= 1333", "= 200")
        .replace("frames = 10", "frames = 0")
    )
    monkeypatch.setenv("PYTHONPATH", str(workspace))
    notebooks = sorted(file.name for file in workspace.glob("notebooks/*.ipynb"))
    subprocess.run([sys.executable, "-m", "jupyter", "execute", *notebooks], cwd=workspace / "notebooks", check=True)
    summaries = {
        file.stem: read_summary(workspace / f"outputs/scratch/{file.stem}/predictions.csv")
        for file in workspace.glob("notebooks/[123]*.ipynb")
    }
    marked = sorted(name[:2] for name, summary in summaries.items() if summary["smoke_test"])
    assert marked == ["20", "21", "22", "24"]


def test_a_smoke_test_runs_every_stage_and_prints_no_score(tmp_path):
    output = make("demo", PRESET="baseline winner focus", LIMIT=1, OUT=tmp_path, **{"max_fallback_share": 0})
    assert output.count("Note: Smoke test") == 3 and not re.search(r"\bscore\b|\d\.\d{3}\b", output), output
    assert not list(tmp_path.rglob("score.json")) and "31_bbox_snap" in output
    for preset in ("baseline", "winner", "focus"):
        assert [answer.status for answer in read_predictions(tmp_path / preset / "submission.csv").values()] == ["ok"]
