import json

import numpy as np
import pandas as pd
import pytest
import yaml
from conftest import make
from hypothesis import given
from hypothesis import strategies as st

from accident_lib import TYPES, metrics
from accident_lib.analysis.compare import Comparison, shared_clips
from accident_lib.analysis.runs import find_labels, find_metadata, load_runs
from accident_lib.clips import listed_clip, load_clip
from accident_lib.dataset import dataset_of
from accident_lib.errors import RunError
from accident_lib.files import write_record, write_text
from accident_lib.pipeline.presets import plan
from accident_lib.pipeline.run_folder import write_plan
from accident_lib.predictions import Answer, Problem
from accident_lib.stage import SMOKE_TEST, Stage, start_run
from accident_lib.tables import ANSWER_COLUMNS, join_key, read_answers


def labelled(folder, count=40):
    """A dataset's table, without videos."""
    random = np.random.default_rng(0)
    x, y = random.uniform(0.2, 0.8, (2, count))
    columns = {
        "path": [f"videos/{number}.mp4" for number in range(count)],
        "accident_time": random.uniform(2, 12, count),
        "center_x": x,
        "center_y": y,
        "type": random.choice(TYPES, count),
        "x1": x - 0.04,
        "y1": y - 0.04,
        "x2": x + 0.04,
        "y2": y + 0.04,
        "scene_layout": random.choice(["highway", "city_street"], count),
        "duration": random.uniform(15, 35, count),
    }
    write_text(folder / "metadata-real.csv", pd.DataFrame(columns).round(3).to_csv(index=False))
    return folder / "metadata-real.csv"


def finished(out, preset, table, late=0.0, notes=(), smoke_test=False, fitted=(), answer=None, **overrides):
    """A run's folder, written by the stages' own code, whose answers are the truth but `late` seconds on."""
    steps = plan(preset, [{"data": str(table), **overrides}], out)
    write_plan(out, preset, steps)
    for step in steps:
        write_text(out / step.name / "parameters.yaml", yaml.safe_dump(step.parameters))
    dataset, truth = dataset_of(steps[0].parameters), read_answers(table)
    clips = [
        load_clip(dataset.file(path), path, facts) if dataset.file(path).exists() else listed_clip(path, facts)
        for path, facts in dataset.entries()
    ]
    start_run(steps[0].parameters["out"], clips, {clip.path: Answer(1.0, 0.5, 0.5, "single") for clip in clips}, 1.0)
    right = {clip.path: Answer(*truth.loc[join_key(clip.path), ANSWER_COLUMNS]) for clip in clips}
    for step in steps[1:-1]:
        stage = Stage(step.parameters["source"], step.parameters["out"])
        stage.notes += notes
        stage.smoke_test = smoke_test
        stage.calibrated_on.update(fitted)
        stage.save({path: each.but(time=each.time + late, **answer or {}) for path, each in right.items()})
    Stage(steps[-1].parameters["source"], steps[-1].parameters["out"]).save_submission(str(out / "submission.csv"))
    return out


def test_runs_stages_and_foreign_files_are_compared_without_videos(tmp_path):
    table = labelled(tmp_path / "data")
    fitted = [f"videos/{number}.mp4" for number in range(10)]
    ours = finished(tmp_path / "ours", "vlm", table, late=1.0, fitted=fitted)
    small = finished(tmp_path / "small", "vlm", table, late=2.0, smoke_test=True)
    theirs = tmp_path / "=their $best_.csv"
    pd.read_csv(table)[["path", *ANSWER_COLUMNS]].to_csv(theirs, index=False)

    printed = make("analysis", RUNS=f"{ours} {small}/20_stage1_scan '{theirs}'", OUT=tmp_path / "out")

    scores = pd.read_csv(tmp_path / "out/scores.csv", index_col="Run")
    names = ["ours (calibrated)", "20_stage1_scan (smoke test)", "'=their $best_"]
    assert list(scores.index) == [*names, "constant guess", "organisers' answer"]
    assert scores["T"][names].tolist() == pytest.approx([np.exp(-0.5), np.exp(-2), 1])
    assert "Scores on 30 clips" in printed and "10 clips are left out" in printed and SMOKE_TEST in printed
    differences = pd.read_csv(tmp_path / "out/differences.csv")
    assert differences["Verdict"][:3].tolist() == ["better", "worse", "worse"], "each run minus those named after it"
    groups = pd.read_csv(tmp_path / "out/breakdowns.csv").query("Run == 'ours (calibrated)'").groupby("Factor")["Clips"]
    assert groups.sum().to_dict() == dict.fromkeys(["Type", "Layout", "Clip length", "Box width"], 30)
    drawn = {file.stem for file in (tmp_path / "out").glob("*.pdf")}
    figures = {"scores", "breakdowns", "confusions", "errors", "distributions"}
    assert drawn - {"costs", "costs_column"} == figures | {f"{name}_column" for name in figures}
    clips = pd.read_csv(tmp_path / "out/clips.csv").query("run == 'ours (calibrated)'")
    assert len(clips) == 30 and set(clips["time_error"]) == {1} and set(clips["C"]) == {1}
    changes = pd.read_csv(tmp_path / "out/changes.csv").groupby(["Run", "Against"], sort=False)["Change"]
    assert np.sign(changes.mean()).tolist() == [1, -1, -1]
    assert (tmp_path / "out/scores.tex").read_text().count(r"\textbf{1.000}") == 8, (
        "one best T and score, three S and C"
    )


def test_without_labels_one_run_shows_its_stages_fallbacks_and_agreement(tmp_path):
    table = labelled(tmp_path / "data", 6)
    run = finished(tmp_path / "run", "vlm", table, answer={"problems": [Problem("fallback", "", "no usable time")]})
    pd.read_csv(table).drop(columns=ANSWER_COLUMNS).to_csv(table, index=False)
    write_record(tmp_path / "out/exhibits.json", {"files": ["scores.csv"]})
    write_text(tmp_path / "out/scores.csv", "from an earlier analysis")

    printed = make("analysis", PRED=run, OUT=tmp_path / "out")

    assert "no labels" in printed and not (tmp_path / "out/scores.csv").exists()
    assert pd.read_csv(tmp_path / "out/fallbacks.csv")["Fell back"].tolist() == [6] * 4
    assert pd.read_csv(tmp_path / "out/agreement.csv")["T"].tolist() == [1] * 3


def test_the_recorded_submissions_score_as_make_score_says(shared, tmp_path):
    files, labels = sorted((shared / "benchmark/predictions").glob("*.csv")), shared / "benchmark/train_labels.csv"
    make("analysis", RUNS=" ".join(map(str, files)), LABELS=labels, OUT=tmp_path)
    scores = pd.read_csv(tmp_path / "scores.csv", index_col="Run")
    for file in files:
        expected = metrics.score(read_answers(file), read_answers(labels))["score"]
        assert scores["Score low"][file.stem] < scores["Score"][file.stem] == pytest.approx(expected)
    assert pd.read_csv(tmp_path / "breakdowns.csv")["Factor"].nunique() == 7


def test_pairing_finds_a_gain_that_overlapping_intervals_hide(tmp_path):
    truth = read_answers(labelled(tmp_path, 200))
    errors = np.random.default_rng(1).exponential(1.5, len(truth))
    tables = {
        name: truth.assign(accident_time=truth["accident_time"] + share * errors)
        for name, share in [("a", 1), ("b", 0.95)]
    }
    scored = Comparison.of(tables, truth, "benchmark")
    assert scored.estimates("a")["Score"].high > scored.estimates("b")["Score"].low
    assert scored.difference("b", "a")["Score"].verdict == "better"
    assert scored.difference("b", "a")["C"].verdict == "within noise"


def test_a_limited_run_narrows_the_labels_but_an_incomplete_file_is_refused(tmp_path):
    table = labelled(tmp_path)
    truth = read_answers(table)
    truth.head(30)[["path", *ANSWER_COLUMNS]].to_csv(tmp_path / "short.csv", index=False)
    limited, short = load_runs([finished(tmp_path / "run", "vlm", table, limit=5), tmp_path / "short.csv"])
    keys, notes = shared_clips([limited], truth)
    assert len(keys) == len(find_labels([limited])) == 5 and "35 of 40" in notes[0] and "understate" in notes[1]
    with pytest.raises(RunError, match="short has no row for 10 of 40"):
        Comparison.of({short.name: short.table}, truth.loc[shared_clips([short], truth)[0]], "benchmark")


def test_a_run_calibrated_on_every_label_is_not_scored(tmp_path):
    table = labelled(tmp_path, 4)
    truth = read_answers(table)
    with pytest.raises(RunError, match="calibrated on all 4"):
        shared_clips(load_runs([finished(tmp_path / "run", "vlm", table, fitted=truth.index)]), truth)


def test_a_run_outlives_its_dataset(tmp_path):
    table = labelled(tmp_path, 4)
    runs = load_runs([finished(tmp_path / "run", "vlm", table)])
    table.unlink()
    assert find_labels(runs) is None and find_metadata(runs)["duration"].between(15, 35).all()


def test_names_are_as_short_as_tells_runs_apart(tmp_path):
    files = [tmp_path / name for name in ("a/x/submission.csv", "b/x/predictions.csv", "b/y.csv")]
    for file in files:
        write_text(file, "")
    assert [run.name for run in load_runs([*files, files[0].parent])] == ["a/x", "b/x", "y"]
    assert [run.name for run in load_runs(files, ["Ours", "$Theirs", "x"])] == ["Ours", "$Theirs", "x"]
    assert [run.name for run in load_runs(str(files[2]))] == ["y"]
    with pytest.raises(RunError, match="3 different runs"):
        load_runs(files, ["a", "a", "b"])
    with pytest.raises(RunError, match="No predictions at .*z.csv"):
        load_runs([tmp_path / "z.csv"])


@given(
    st.lists(
        st.tuples(st.floats(0, 30), st.floats(0, 1), st.floats(0, 1), st.sampled_from(TYPES)), min_size=1, max_size=6
    )
)
def test_no_label_is_a_better_constant_than_the_best(rows):
    truth = pd.DataFrame(rows, columns=ANSWER_COLUMNS)
    best = metrics.score(metrics.best_constant(truth, "benchmark"), truth)
    for row in rows:
        other = metrics.score(pd.DataFrame([row] * len(rows), columns=ANSWER_COLUMNS), truth)
        assert all(other[part] <= best[part] + 1e-9 for part in metrics.COMPONENTS)


def test_a_misspelt_parameter_is_refused(tmp_path):
    table = labelled(tmp_path, 4)
    write_text(tmp_path / "params.yaml", json.dumps({"draw": 10}))
    assert "Did you mean 'draws'" in make(
        "analysis", True, RUNS=table, PARAMS=tmp_path / "params.yaml", OUT=tmp_path / "o"
    )
