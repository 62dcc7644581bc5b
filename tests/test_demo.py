import json
import re
import subprocess
import sys

from conftest import make
from footage import save

from accident_lib.devtools.fake_server import scripted_server
from accident_lib.predictions import read_predictions, read_summary


def test_the_demo_ends_at_its_report_and_then_every_notebook_runs_in_order(workspace, monkeypatch):
    monkeypatch.delenv("CACHE")
    output = make("demo", cwd=workspace, LIMIT=2)
    assert re.search(r"^11_motion +(\d\.\d{3} +){4}", output, re.MULTILINE), output
    assert output.strip().endswith("outputs/demo/motion/report.html")

    # RetinaNet's weights come from a site that a test cannot count on.
    notebooks = workspace / "notebooks"
    for old, new in [('= "retinanet', '= "detr'), ("= 1333", "= 200"), ("frames = 10", "frames = 0")]:
        save(notebooks / "31_bbox_snap.ipynb", old, new)
    save(notebooks / "00_data.ipynb", 'model = ""', 'model = "scripted"')
    save(notebooks / "00_data.ipynb", "limit = 0", "limit = 2")
    monkeypatch.setenv("PYTHONPATH", str(workspace))
    with scripted_server() as endpoint:
        monkeypatch.setenv("ENDPOINT", endpoint)
        names = sorted(file.name for file in notebooks.glob("*.ipynb"))
        subprocess.run([sys.executable, "-m", "jupyter", "execute", "--inplace", *names], cwd=notebooks, check=True)
    chain = read_summary(workspace / "outputs/scratch/submission.csv")["parameters"]
    assert [name[:2] for name in chain] == ["00", "11", "24", "30", "31", "32", "40"]
    for file in notebooks.glob("[123]*.ipynb"):
        cells = json.loads(file.read_text())["cells"]
        assert "on 2 labelled clips" in json.dumps(cells[-1]["outputs"]), file.name
        replies = [number for number, cell in enumerate(cells) if "Reply: " in json.dumps(cell.get("outputs"))]
        runs = [number for number, cell in enumerate(cells) if "vlm.run_stage" in "".join(cell["source"])]
        assert len(replies) == len(runs) and replies <= runs, "one clip comes before all"


def test_a_smoke_test_runs_every_stage_and_prints_no_score(tmp_path):
    output = make("demo", PRESET="baseline winner focus", LIMIT=1, OUT=tmp_path, **{"max_fallback_share": 0})
    assert output.count("Note: Smoke test") == 3 and not re.search(r"\bscore\b|\d\.\d{3}\b", output), output
    assert not list(tmp_path.rglob("score.json")) and "31_bbox_snap" in output
    for preset in ("baseline", "winner", "focus"):
        assert [answer.status for answer in read_predictions(tmp_path / preset / "submission.csv").values()] == ["ok"]
