"""Make, papermill and real kernels."""

import re
import shutil
import subprocess
import sys

import pandas as pd
from conftest import make
from footage import clock, competition, worked_example

from accident_lib.devtools.fake_server import scripted_server
from accident_lib.predictions import COLUMNS, read_predictions, read_summary

NAMES = [
    "a b.mp4",
    "café.MP4",
    'it\'s "so".mp4',
    "$HOME $(id).mp4",
    "-x.mp4",
    "one/same.mp4",
    "two/same.mp4",
    "{x}%d.mp4",
]


def ran(output):
    return sorted(set(re.findall(r"(\d\d_\w+): +\d+%", output)))


def test_only_what_changed_runs_again(workspace, tmp_path):
    data, params = competition(tmp_path / "data", ["highway"], 2), tmp_path / "params.yaml"

    def run(overrides=""):
        params.write_text(f"chain: [type_rule]\nguess_type: t-bone\n{overrides}")
        return make("submission", cwd=workspace, DATA=data, PARAMS=params)

    def edit(name, old, new):
        assert old in (workspace / name).read_text()
        (workspace / name).write_text((workspace / name).read_text().replace(old, new, 1))

    assert ran(run()) == ["00_data", "23_type_rule"]
    assert "Nothing to do" in run()
    edit("accident_lib/models/detector.py", "BATCH = 4", "BATCH = 2")  # which this chain does not use
    assert "Nothing to do" in run()
    edit("accident_lib/plots.py", "#777777", "#888888")
    assert ran(run()) == ["23_type_rule"]
    assert ran(run("replacement_type: single")) == ["23_type_rule"]
    assert (workspace / "outputs/motion/submission.csv").read_text().endswith(",0.7,0.5,0.5,single\n")
    clock(data / "videos/0.mp4", 4)
    assert ran(run("replacement_type: single")) == ["00_data", "23_type_rule"]
    assert (workspace / "outputs/motion/submission.csv").read_text().endswith(",1.4,0.5,0.5,single\n")

    edit("notebooks/23_type_rule.ipynb", "stage = Stage(source, out, parameters)", "stage = 1 / 0")
    failure = make("submission", fails=True, cwd=workspace, DATA=data, PARAMS=params)
    assert "ZeroDivisionError" in failure and "23_type_rule/failed.ipynb" in failure and len(failure.splitlines()) < 8
    assert not (workspace / "outputs/motion/submission.csv").exists()


def test_awkward_names_a_broken_clip_secrets_and_clean(tmp_path, monkeypatch):
    data, out = tmp_path / "my $data's", tmp_path / "my {out} $x"
    for name in NAMES:
        clock(data / name, 8)
    (data / "broken.mp4").write_text("no video")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-never-written")
    with scripted_server(worked_example, key="sk-never-written") as endpoint:
        output = make("submission", PRESET="vlm", DATA=data, OUT=out, ENDPOINT=endpoint)
    answers = read_predictions(out / "submission.csv")
    assert (out / "submission.csv").read_text().splitlines()[0].split(",") == COLUMNS
    assert {path: answer.time for path, answer in answers.items()} == dict.fromkeys(NAMES, 5.525) | {"broken.mp4": 0}
    assert "broken.mp4: unreadable" in output and "visual tokens" in output and "cache hits" in output
    assert read_summary(out / "submission.csv")["total"]["requests"] == 3 * len(NAMES)
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"sk-never-written" in file.read_bytes()]

    shutil.copy(data / NAMES[0], out / "mine.mp4")
    make("clean", OUT=tmp_path)
    assert [file.name for file in out.iterdir()] == ["mine.mp4"]
    assert (tmp_path / "cache/replies.sqlite").exists() and (data / NAMES[0]).exists()


def test_an_error_is_tried_again_and_the_users_files_survive(tmp_path):
    data, out, refusals = competition(tmp_path / "data", ["highway"] * 4, 8), tmp_path / "out", [(400, "a hiccup")]
    (tmp_path / "p.yaml").write_text("chain: [stage1_scan]")
    out.mkdir()
    (out / "submission.csv").write_text("mine")
    with scripted_server(lambda body: refusals.pop() if refusals else worked_example(body)) as endpoint:
        variables = {"PRESET": "vlm", "DATA": data, "OUT": out, "PARAMS": tmp_path / "p.yaml", "ENDPOINT": endpoint}
        assert "a hiccup" in make("submission", **variables)
        assert "not ok" not in make("submission", **variables)
    assert [file.read_text() for file in out.glob("submission.yours-*.csv")] == ["mine"]
    assert "is an input" in make("decide", fails=True, PRED=out / "submission.previous.csv", METADATA=data, OUT=out)


def test_mistakes_stop_the_run_with_their_cause(tmp_path):
    assert "DATA is needed" in make("submission", fails=True, OUT=tmp_path / "out")
    assert "does not exist" in make("submission", fails=True, DATA=tmp_path / "no", OUT=tmp_path / "out")
    assert "Did you mean 'baseline'" in make("submission", fails=True, DATA=tmp_path, PRESET="basline")
    assert not (tmp_path / "out").exists()
    clock(tmp_path / "good.mp4", 1)
    (tmp_path / "bad.mp4").touch()
    assert "1 of 2 clips fell back" in make("submission", fails=True, DATA=tmp_path, OUT=tmp_path / "out")


def test_importing_the_library_loads_no_torch():
    modules = "cli.run stage vlm vlm.openai_backend models.detector models.embeddings plots"
    code = f"import sys, {', '.join(f'accident_lib.{name}' for name in modules.split())}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_bench_measures_a_preset(drawn, tmp_path):
    make("bench", DATA=drawn / "real_videos/t-bone.mp4", PRESET="motion", OUT=tmp_path, most_points=20)
    figures = pd.read_csv(tmp_path / "bench.csv").iloc[0]
    assert figures["clips"] > 1 and figures["all MB"] > 50
    assert figures["decodes"] > 0 and figures["predict / method"] > 0
