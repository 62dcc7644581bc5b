"""format_1.tar.gz is a workspace of release 0.1.0, with four runs on two drawn clips and their reply cache.

That release wrote it, with a scripted server for `vlm` and `focus`, and SmolVLM2 for `small`. Only the executed
notebooks and results.sqlite are left out. Never write it again: migrate instead.
"""

import json
import shutil
import tarfile

import pytest
import yaml
from conftest import REPO, make

import accident_lib
from accident_lib import vlm
from accident_lib.analysis.runs import load_runs
from accident_lib.cli.workspace import lay_out
from accident_lib.predictions import read_predictions
from accident_lib.vlm.frames import FrameSpec

WRITTEN_IN = "/home/user/crashes"


@pytest.fixture
def old(tmp_path, monkeypatch):
    folder = tmp_path / "crashes"
    with tarfile.open(REPO / "tests/format_1.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    for file in folder.glob("outputs/*/**/*.*"):
        if file.suffix != ".sqlite":
            file.write_text(file.read_text().replace(WRITTEN_IN, str(folder)))
    monkeypatch.delenv("CACHE")
    monkeypatch.chdir(folder)
    return folder


def test_its_runs_open_whole(old):
    motion, small = load_runs(["outputs/motion", "outputs/small"])
    still, crash = motion.answers["videos/still.mp4"], motion.answers["videos/t-bone.mp4"]
    assert still.is_guess and [each[:2] for each in still.problems] == [("no_collision", "11_motion")]
    assert not crash.is_guess and crash.evidence["candidates"] and not crash.problems
    assert motion.step("data").answers["videos/t-bone.mp4"].is_guess
    assert small.smoke_test and not motion.smoke_test
    assert small.step("stage3_point").answers["videos/t-bone.mp4"].trace["exchanges"][0]["reply"]


@pytest.mark.parametrize("name", ["motion", "vlm", "focus"])
def test_its_runs_score_and_report(old, name):
    stored = json.loads((old / f"outputs/{name}/score.json").read_text())
    assert accident_lib.score(f"outputs/{name}", "clips/metadata-real.csv")["score"] == pytest.approx(stored["score"])
    make("report", RUNS=old / f"outputs/{name}", CACHE=old / "outputs/cache")
    assert len(list(old.glob(f"outputs/{name}/report_files/*.mp4"))) == 2


def run_again(old, name, preset, **overrides):
    """With no server, so that a new request would be an error."""
    lay_out(old)
    finished = accident_lib.run(preset, "clips", f"outputs/{name}", **overrides)
    [run] = load_runs([f"outputs/{name}"])
    assert run.cost("cache_hits") == run.cost("requests") > 0
    return [answer.values for answer in finished.answers.values()]


def test_a_run_on_a_model_in_this_process_runs_again_with_no_new_request(old):
    before = [answer.values for answer in read_predictions(old / "outputs/small/submission.csv").values()]
    assert run_again(old, "small", "demo/focus", chain=["stage3_point"]) == before


def test_a_run_on_a_server_runs_again_with_no_new_request_given_its_own_prompt(old):
    [stage] = load_runs(["outputs/vlm/20_stage1_scan"])
    before = [answer.values for answer in stage.answers.values()]
    as_it_was = {name: stage.parameters[name] for name in ("prompt", "hint", "plausible_types")}
    assert run_again(old, "vlm", "vlm", chain=["stage1_scan"], prompt_first=False, label_scale=0, **as_it_was) == before


def schema_of(exchange, clip):
    """The trace holds all of a request but this, which follows from the fields of its reply."""
    times = clip.times[exchange["shots"]["indices"]]
    asked = json.loads(exchange["reply"])
    whole_clip = "point" in asked or "center_x" in asked
    known = {
        "collision": vlm.YES_OR_NO,
        "accident_time": vlm.number(0, clip.duration) if whole_clip else vlm.number(times[0], times[-1]),
        "type": vlm.TYPE_SCHEMA,
        "point": vlm.coordinates(2, 1000),
        "bbox_2d": vlm.coordinates(4, 1000),
    }
    return vlm.fields(**{name: known.get(name, vlm.number(0, 1)) for name in asked})


def test_every_stored_reply_is_found_by_the_same_request(old):
    """If this fails after an edit that changes no request, see FORMAT_1_CODE in reply_keys.py."""
    found = 0
    for step in (step for run in load_runs(["outputs/vlm", "outputs/focus"]) for step in run.stages):
        for key, answer in step.answers.items():
            for exchange in answer.trace.get("exchanges", []):
                session = vlm.Session(vlm.Model.of(step.parameters), clip := step.clips[key])
                reply = session.ask(
                    FrameSpec.from_record(exchange["shots"]), exchange["prompt"], schema_of(exchange, clip)
                )
                found += reply.text == exchange["reply"]
    assert found == sum(run.summary["total"]["requests"] for run in load_runs(["outputs/vlm", "outputs/focus"])) > 12


def test_init_upgrades_what_is_not_edited_and_names_the_rest(old, capsys):
    assert "accident init" in make("submission", fails=True, cwd=old, DATA="clips", OUT="new")
    edited, saved = old / "notebooks/10_baseline.ipynb", old / "notebooks/11_motion.ipynb"
    edited.write_text(mine := edited.read_text().replace("flow_frames = 30", "flow_frames = 20"))
    output = {"output_type": "stream", "name": "stdout", "text": "my result"}
    saved.write_text(saved.read_text().replace('"outputs": []', f'"outputs": [{json.dumps(output)}]', 1))

    lay_out(old)

    assert "Kept, as you have edited them: notebooks/10_baseline.ipynb\n" in capsys.readouterr().out
    assert edited.read_text() == mine
    for name in ("Makefile", "notebooks/11_motion.ipynb", "notebooks/presets/vlm.yaml", "notebooks/published.yaml"):
        assert (old / name).read_bytes() == (REPO / name).read_bytes()
    assert ["my result" in file.read_text() for file in old.glob("outputs/before-upgrade/*")] == [True]


def test_a_stage_copied_from_its_type_rule_works_unchanged(old):
    shutil.copy(old / "notebooks/23_type_rule.ipynb", old / "notebooks/25_mine.ipynb")
    lay_out(old)
    overrides = {"chain": ["motion", "mine"], "layouts": ["signalized_intersection"], "replacement_type": "head-on"}
    overrides["impossible_type"] = read_predictions(old / "outputs/motion/submission.csv")[
        "real_videos/t-bone.mp4"
    ].type
    (old / "p.yaml").write_text(yaml.safe_dump(overrides))
    make("submission", cwd=old, DATA="clips", PARAMS="p.yaml")
    assert read_predictions(old / "outputs/motion/submission.csv")["real_videos/t-bone.mp4"].type == "head-on"
    assert accident_lib.predict("clips/real_videos/t-bone.mp4", chain=["motion", "mine"]).time > 0
