"""`predict`, `run`, the `accident` command and Make's command line."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
import yaml
from conftest import REPO, make
from footage import clock, worked_example
from nbclient import NotebookClient

import accident_lib
from accident_lib import RunError
from accident_lib.devtools.fake_server import scripted_server
from accident_lib.pictures import to_jpeg
from accident_lib.predictions import read_predictions
from accident_lib.runtime import extras


@pytest.fixture
def anywhere(tmp_path, monkeypatch):
    """An empty folder to work in, with no workspace and no CACHE."""
    (tmp_path / "anywhere").mkdir()
    monkeypatch.chdir(tmp_path / "anywhere")
    monkeypatch.delenv("CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.setenv("PYTHONPATH", str(REPO))
    return tmp_path / "anywhere"


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


def test_predict_run_and_make_give_one_answer_and_predict_leaves_nothing(anywhere, drawn, tmp_path):
    clip = drawn / "real_videos/t-bone.mp4"
    result = accident_lib.predict(clip, reach=30)
    assert result.time == pytest.approx(3.6, abs=0.3) and result.confidence > 0.5 and not list(anywhere.iterdir())
    assert f"t-bone.mp4: {result.type} collision at {result.time:.2f} s" in str(result)
    assert result.answer.evidence != accident_lib.predict(clip).answer.evidence
    printed = make("submission", DATA=clip, OUT=tmp_path / "out", CACHE=tmp_path / "cache", reach=30)
    assert str(result).splitlines()[0] in printed
    made = read_predictions(tmp_path / "out/submission.csv")["t-bone.mp4"]
    ran = accident_lib.run("motion", clip, "run", motion={"reach": 30}).answers["t-bone.mp4"]
    assert made.evidence == ran.evidence == result.answer.evidence


def test_a_plain_script_needs_no_guard_no_make_and_no_torch(anywhere, drawn, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("LIMIT", "1")  # Make's variable, which a Python call does not read
    (anywhere / "script.py").write_text(
        f"import sys, accident_lib\nprint(accident_lib.predict({str(drawn / 'real_videos/single.mp4')!r}))\n"
        "print('torch' in sys.modules, 'matplotlib' in sys.modules)\n"
        f"print(accident_lib.run('motion', {str(drawn)!r}).score['clips'])"
    )
    done = python("script.py")
    assert "collision at" in done.stdout and done.stdout.endswith("False False\n5\n"), done.stderr
    assert "Warning" not in done.stderr


def test_in_jupyter_a_result_draws_itself_and_its_name_stays_text(anywhere, drawn):
    shutil.copy(drawn / "real_videos/t-bone.mp4", "<b>.mp4")
    cells = ["import accident_lib\naccident_lib.predict('<b>.mp4')", "accident_lib.run('motion', '.', 'out')"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    [shown], ran = (cell.outputs for cell in NotebookClient(notebook).execute().cells)
    assert "&lt;b&gt;.mp4: t-bone" in shown.data["text/html"] and "data:image/jpeg" in shown.data["text/html"]
    assert any("Submission for 1 clip" in each.get("data", {}).get("text/plain", "") for each in ran)


def test_bad_input_names_its_cause(anywhere):
    (anywhere / "text.mp4").write_text("no video")
    (anywhere / "empty.mp4").touch()
    for name, cause in {
        "no.mp4": "does not exist",
        "text.mp4": "not a readable",
        "empty.mp4": "empty",
        ".": "run",
    }.items():
        with pytest.raises(RunError, match=cause):
            accident_lib.predict(name)
    with pytest.raises(RunError, match="Did you mean 'reach'"):
        accident_lib.predict(clock(anywhere / "a.mp4", 1), raech=3)


def test_threads_keep_their_own_settings(anywhere):
    def ask(number):
        with scripted_server(lambda _: json.dumps({"point": [number, 0]})) as endpoint:
            clip = clock(anywhere / f"{number}.mp4", 1 + number / 100)
            return accident_lib.predict(clip, "vlm", chain=["stage3_point"], endpoint=endpoint).x

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(ask, [100, 200, 300])) == [0.1, 0.2, 0.3]


def test_the_command_answers_the_good_files_and_fails_for_the_bad(anywhere):
    clock(anywhere / "one/a.mp4", 8)
    clock(anywhere / "two/b.mp4", 9)
    (anywhere / "bad.mp4").touch()
    with scripted_server(worked_example) as endpoint:
        options = ["--preset", "vlm", "--set", f"endpoint={endpoint}", "--set", "alpha=1", "--json"]
        done = python("-m", "accident_lib", "predict", "one/a.mp4", "two", "bad.mp4", *options)
    assert [json.loads(line)["time"] for line in done.stdout.splitlines()] == [6.5, 6.5, 0]
    assert done.returncode == 1 and "bad.mp4 (unreadable: the file is empty)" in done.stderr
    assert "no.mp4 does not exist" in python("-m", "accident_lib", "predict", "no.mp4").stderr


def test_nothing_on_makes_command_line_is_ignored_in_silence(tmp_path):
    given = {"DATA": clock(tmp_path / "a.mp4", 1), "OUT": tmp_path / "out"}
    assert "Did you mean 'reach'" in make("submission", fails=True, raech=30, **given)
    assert "Did you mean 'LIMIT'" in make("submission", fails=True, LIMT=3, **given)
    assert "Unknown variable of `make score` 'reach'" in make("score", fails=True, reach=30, OUT=tmp_path)
    assert "does not use RUNS" in make("submission", RUNS="x", **{"motion.powers.spin": 0}, **given)
    assert yaml.safe_load((tmp_path / "out/11_motion/parameters.yaml").read_text())["powers"]["spin"] == 0


def test_local_mk_is_read_unexpanded_and_named(workspace, tmp_path):
    (workspace / "local.mk").write_text(f"DATA = {clock(tmp_path / '$a.mp4', 1)}\nPYTHON = {sys.executable}\n")
    printed = subprocess.check_output(["make", "submission"], cwd=workspace, text=True)
    assert "$a.mp4 comes from the environment or local.mk" in printed and "Submission for 1 clip" in printed
    assert "override export" not in (workspace / "Makefile").read_text()  # which Make 3.81 misreads


def test_help_shows_whole_lines():
    assert "[METRIC=benchmark|winner|baseline]: print the scores" in make("help")


def test_a_run_on_other_clips_keeps_the_finished_one(drawn, tmp_path):
    out = tmp_path / "out"
    make("submission", DATA=drawn, OUT=out, chain="[type_rule]")
    (out / "report.html").write_text("the report")
    assert "held a finished run on 5 clips" in make("submission", DATA=clock(tmp_path / "a.mp4", 1), OUT=out)
    [kept] = out.glob("earlier/*")
    assert (kept / "report.html").read_text() == "the report"
    assert accident_lib.score(kept, drawn / "metadata-real.csv")["clips"] == 5
    make("clean", OUT=out)
    assert not out.exists()


def test_a_missing_model_library_is_installed_only_into_makes_own_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(RunError, match=r"10_baseline.ipynb needs open_clip, torch(?s:.*)pip install .*\[models\]"):
        accident_lib.predict(clock(tmp_path / "a.mp4", 1), "baseline")
    assert accident_lib.predict(tmp_path / "a.mp4").confidence < 0.5
    monkeypatch.setenv("ACCIDENT_OWN_VENV", "1")
    monkeypatch.setattr(
        extras, "install_command", lambda extra: [sys.executable, "-c", f"open({str(tmp_path / extra)!r}, 'w')"]
    )
    extras.require(["torch"], "A stage")
    assert os.path.exists(tmp_path / "models")


def test_a_folder_of_numbered_frames_is_one_clip_to_predict(drawn, tmp_path):
    clip = accident_lib.load_clip(next(drawn.rglob("t-bone.mp4")))
    (tmp_path / "frames").mkdir()
    for frame in clip.frames():
        (tmp_path / f"frames/{frame.index}.jpg").write_bytes(to_jpeg(frame.rgb()))
    result = accident_lib.predict(tmp_path / "frames", frame_rate=1 / clip.times[1])
    assert result.time == pytest.approx(accident_lib.predict(clip.file).time, abs=0.2)
    assert "<img" in result._repr_html_()
