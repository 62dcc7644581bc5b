"""The notebook on simulated runs, and on the recorded ones."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from conftest import REPO, make

from accident_lib import TYPES
from accident_lib.clips import listed_clip
from accident_lib.decide.simulation import made_up_labels, near_constant_run, simulated_run
from accident_lib.decide.trials import Trials
from accident_lib.errors import RunError
from accident_lib.metrics import score
from accident_lib.pipeline.notebooks import run_cells
from accident_lib.predictions import ALL_PARTS, Answer, read_predictions, read_summary, to_table, write_predictions
from accident_lib.stage import start_run
from accident_lib.tables import read_answers

QUIET = Answer(1.0, 0.5, 0.5, "rear-end", guessed=ALL_PARTS).with_problem("no_collision", "no sign of a collision")


@pytest.fixture(scope="module")
def labels():
    return made_up_labels(600)


@pytest.fixture(scope="module")
def trials(tmp_path_factory, labels):
    return Trials(tmp_path_factory.mktemp("decide"), labels)


def values(answers):
    return {path: answer.values for path, answer in answers.items()}


def changed(run, paths, **changes):
    return run | {path: run[path].but(**changes) for path in paths}


def as_source(folder, run, labels, metadata=True):
    """The parameters that make `run` the earlier stage of a chain."""
    tables = labels[["duration", "scene_layout"]].astype(str).to_dict("index")
    clips = [listed_clip(path, tables[path]) for path in labels.index]
    start_run(str(folder), [clip if metadata else replace(clip, metadata={}) for clip in clips], run, 0.25)
    write_predictions(folder / "predictions.csv", run, read_summary(folder / "predictions.csv"))
    return {"source": str(folder), "use_source": True}


@pytest.mark.parametrize("quality", [0.3, 0.5, 0.7, 0.9, 1.0])
def test_no_run_is_spoiled_and_a_weak_one_gains_with_its_score(trials, labels, quality):
    run = trials.file(simulated_run(labels, quality))
    least = 0.005 if quality == 0.3 else -0.005
    assert trials.gain(labels, run, scores=[trials.score(run, labels)]) > least
    assert trials.gain(labels, simulated_run(labels, quality, candidates=True)) > least
    assert trials.gain(labels, run, simulated_run(labels, 0.3, seed=2)) > -0.005
    assert trials.gain(labels, run) > -0.005
    assert "give SCORES" in trials.notes


def test_it_takes_two_habits_to_look_weak(trials, labels):
    run = simulated_run(labels, 0.4)
    unsure = changed(run, labels.index[:90], time=0.0)
    trials.decide(unsure)
    assert "looks weak" not in trials.notes
    assert min(trials.answers[path].time for path in labels.index[:90]) > 0.5
    head_on = [path for path in run if run[path].type == "head-on"]
    renamed = {path: run[path].but(type=TYPES[1 + number % 4]) for number, path in enumerate(head_on)}
    trials.decide(run | renamed)
    assert "looks weak" not in trials.notes
    weak = changed(run | renamed, labels.index[:90], time=0.0)
    assert score(trials.decide(weak), labels)["C"] > score(to_table(weak), labels)["C"] + 0.02
    assert re.search("looks weak: 1.% times at an edge.*hardly any head-on", trials.notes)


def test_a_good_run_keeps_its_answers_beside_its_fallback_rows(trials, labels):
    run = changed(simulated_run(labels, 1.0), labels.index[:60], time=0.0, x=0.5, y=0.5, type="rear-end")
    assert score(trials.decide(run), labels[60:])["score"] > 0.99


def test_a_run_on_clips_that_are_all_alike_is_kept(tmp_path, labels):
    alike = labels.assign(accident_time=0.2 * labels["duration"], type="single")
    trials = Trials(tmp_path, alike)
    assert trials.gain(alike, alike) > -0.005
    assert trials.gain(alike, alike, simulated_run(alike, 0.3), scores=[1.0, 0.35]) > -0.005


def test_an_equal_run_helps_and_scores_say_which_leads(trials, labels):
    weak = simulated_run(labels, 0.5)
    assert trials.gain(labels, weak, simulated_run(labels, 0.5, seed=2), scores=[0.5, 0.5]) > 0.03
    good = simulated_run(labels, 0.97, seed=2)
    assert score(trials.decide(weak, good, scores=[0.5, 0.97]), labels)["score"] > 0.96


def test_a_near_constant_run_is_ignored(trials, labels):
    run = simulated_run(labels, 0.5)
    alone = trials.gain(labels, run, scores=[0.5])
    assert trials.gain(labels, run, near_constant_run(labels), scores=[0.5, 0.25]) == pytest.approx(alone, abs=0.002)
    assert "time ignored, point ignored" in trials.notes


def test_filler_and_missing_rows_leave_the_word_to_another_run(trials, labels):
    times_only = changed(simulated_run(labels, 1.0), labels.index, x=0.5, y=0.5, type="single")
    assert score(trials.decide(times_only, simulated_run(labels, 0.9, seed=2)), labels)["score"] > 0.92
    decided = trials.decide(simulated_run(labels[:200], 1.0), simulated_run(labels, 0.8, seed=2))
    assert score(decided, labels[:200])["score"] > 0.97 and score(decided, labels[200:])["score"] > 0.77
    assert "covers 200 of the 600 clips" in trials.notes


def test_order_of_rows_and_of_helpers_does_not_matter(trials, labels, tmp_path):
    first, *helpers = (simulated_run(labels, 0.5, seed) for seed in range(3))
    forwards = trials.decide(first, *helpers, scores=[0.5] * 3)
    backwards = Trials(tmp_path, labels[::-1]).decide(dict(reversed(first.items())), *helpers[::-1], scores=[0.5] * 3)
    assert forwards.sort_index().equals(backwards.sort_index())


def test_a_copy_is_no_second_opinion(trials, labels):
    run = simulated_run(labels, 0.5)
    assert trials.decide(run, scores=[0.5]).equals(trials.decide(run, run, scores=[0.5, 0.5]))
    assert "counts once" in trials.notes


def test_a_second_run_picks_among_candidates_and_the_point_follows_the_moment(trials, labels):
    run = simulated_run(labels, 0.6, candidates=True)
    other = simulated_run(labels, 0.8, seed=2)
    path = labels["duration"].idxmax()
    first = {"time": 4.0, "x": 0.2, "y": 0.2, "probability": 0.5, "types": {"single": 1.0}}
    second = {"time": 12.0, "x": 0.8, "y": 0.8, "probability": 0.4, "types": {"head-on": 1.0}}
    run[path] = Answer(4.0, 0.2, 0.2, "single", evidence={"candidates": [first, second]})
    other[path] = Answer(12.0, 0.5, 0.5, "single", guessed=frozenset({"point", "type"}))
    assert trials.decide(run).loc[path].tolist() == pytest.approx([4, 0.2, 0.2, "single"], abs=0.1)
    assert trials.decide(run, other).loc[path].tolist() == pytest.approx([12, 0.8, 0.8, "head-on"], abs=0.1)


def test_a_run_that_is_sure_of_itself_keeps_even_its_doubtful_answers(trials, labels, tmp_path):
    run = simulated_run(labels, 0.95, candidates=True)
    for path in labels.index[:60]:
        run[path].evidence["candidates"][0]["probability"] = 0.05
    trials.decide(**as_source(tmp_path, run, labels))
    assert score(to_table(trials.answers), to_table(run))["score"] > 0.9999


def test_a_quiet_row_stays_a_guess_and_the_trace_tells_what_happened(trials, labels, tmp_path):
    quiet, other = labels.index[:2]
    run = simulated_run(labels, 0.5, candidates=True) | {quiet: QUIET}
    trials.decide(**as_source(tmp_path, run, labels), show=True)
    kept = read_predictions(trials.folder / "out/predictions.csv")
    assert kept[quiet].is_guess and kept[quiet].problems == QUIET.problems and kept[quiet].time > 2
    assert not kept[other].is_guess and kept[other].evidence == run[other].evidence
    assert list(kept[other].trace["original"].values()) == [run[other].values]
    assert list(kept[other].trace["confidence"]) == ["T", "S", "C"]
    assert f"and {sum(kept[path].type != run[path].type for path in run)} types" in trials.notes


def test_own_footage_passes_through_in_silence_and_loads_no_scipy(labels, tmp_path):
    run = simulated_run(labels, 0.3, candidates=True)
    parameters = as_source(tmp_path / "source", run, labels, metadata=False) | {"out": str(tmp_path / "out")}
    script = (
        "import sys; from accident_lib.pipeline.notebooks import notebooks, run_cells;"
        f"run_cells(notebooks()['decide'], {parameters}); print({{'scipy', 'matplotlib'}} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=REPO, text=True).strip() == "set()"
    assert values(read_predictions(tmp_path / "out/predictions.csv")) == values(run)
    assert read_summary(tmp_path / "out/predictions.csv")["notes"] == []


def test_calibration_removes_a_bias_and_prints_a_score_that_holds(trials, labels):
    run = {
        path: each.but(time=each.time + 2, x=0.9 * each.x + 0.1) for path, each in simulated_run(labels, 0.9).items()
    }
    result = score(trials.decide(run, calibrate=labels[:200]), labels[200:])["score"]
    assert trials.score(run, labels) < 0.4 and result > 0.85
    assert float(re.search(r"held-out bands of duration, is ([\d.]+),", trials.notes)[1]) == pytest.approx(
        result, abs=0.04
    )
    assert read_summary(trials.folder / "out/predictions.csv")["calibrated_on"] == sorted(labels.index[:200])


def test_calibration_learns_a_runs_confusions(trials, labels):
    swap = {"rear-end": "single", "single": "rear-end"}
    run = {path: each.but(type=swap.get(each.type, each.type)) for path, each in simulated_run(labels, 1.0).items()}
    assert score(trials.decide(run, calibrate=labels[:400]), labels[400:])["C"] > 0.8


def test_calibration_does_not_take_a_layout_for_its_region(tmp_path, labels):
    regions = np.array(list("ABCD"))[np.arange(len(labels)) % 4]
    is_labelled = (labels["scene_layout"] == "highway") == (regions != "D")
    trials = Trials(tmp_path, labels.assign(region=regions))
    run = simulated_run(labels, 0.4)
    zero_shot = trials.gain(labels[~is_labelled], run, scores=[0.43])
    assert trials.gain(labels[~is_labelled], run, scores=[0.43], calibrate=labels[is_labelled]) > zero_shot - 0.002
    assert "held-out regions" in trials.notes


@pytest.mark.parametrize("count", [1, 5])
def test_a_handful_of_clips_pass_through_unless_runs_or_labels_help(tmp_path, count):
    few = made_up_labels(count)
    trials = Trials(tmp_path, few)
    run = simulated_run(few, 0.5)
    trials.decide(run, show=True)
    assert values(trials.answers) == values(run) and "too few" in trials.notes
    good = [simulated_run(few, 0.99, seed) for seed in (1, 2)]
    assert score(trials.decide(*good), few)["score"] > 0.97
    assert score(trials.decide(*good, calibrate=few[:1]), few)["score"] > 0.97


@pytest.mark.parametrize(("longest", "columns"), [(30, ["path"]), (3600, ["path", "duration"])])
def test_without_metadata_and_on_hour_long_clips(tmp_path, longest, columns):
    labels = made_up_labels(150, longest)
    runs = [simulated_run(labels, 0.6, seed) for seed in (1, 2)]
    assert Trials(tmp_path, labels[columns]).gain(labels, *runs, scores=[0.6, 0.6]) > 0.03


def test_priors_alone_come_from_labels_or_from_a_run(trials, labels):
    guess = score(trials.decide(), labels[300:])["score"]
    assert "no run" in trials.notes
    assert score(trials.decide(calibrate=labels[:300]), labels[300:])["score"] > guess + 0.1
    assert guess + 0.1 < score(trials.decide(simulated_run(labels, 1.0), priors_only=True), labels)["score"] < 0.45


def test_bad_input_is_named(trials, labels, tmp_path):
    run = to_table(simulated_run(labels, 0.5))
    in_milliseconds = run.assign(accident_time=1000 * run["accident_time"])
    no_folder = run.assign(path=run["path"].str.removeprefix("videos/"))
    cases = {
        r"milliseconds.*videos/0.mp4 \(line 2": {"runs": [trials.file(in_milliseconds)]},
        r"minutes.*\(line 2": {"calibrate": in_milliseconds},
        "has '0.mp4' where the other table has 'videos/0.mp4'": {"runs": [trials.file(no_folder)]},
        "labels none of the clips.*has '0.mp4'": {"calibrate": no_folder},
        "no row for 1 of 600 clips": {"runs": [trials.file(run[1:])]},
        "2 scores for 1 files": {"runs": [trials.file(run)], "scores": [0.5, 0.4]},
    }
    for message, parameters in cases.items():
        with pytest.raises(RunError, match=message):
            trials.decide(*parameters.pop("runs", []), **parameters)
    with pytest.raises(RunError, match="'scores' cannot be"):
        trials.decide(run, scores=[56])
    with pytest.raises(RunError, match="minutes"):
        Trials(tmp_path, labels.assign(duration=labels["duration"] / 60)).decide(run)


def test_make_decide(trials, labels, tmp_path):
    files = [trials.file(simulated_run(labels, 0.5, seed)) for seed in (1, 2)]
    table = trials.file(labels)
    printed = make(
        "decide",
        PRED=" ".join(files),
        SCORES="0.5 0.5",
        METADATA=table,
        CALIBRATE=trials.file(labels[:300]),
        OUT=tmp_path,
    )
    result = json.loads((tmp_path / "score.json").read_text())
    assert all(words in printed for words in ("cross-validated", "trust in", "Its score is 0.5", "changed"))
    assert result["clips"] == 300 and result["score"] > trials.score(files[0], labels[300:]) + 0.04


def test_the_study_runs(tmp_path):
    tables = run_cells(REPO / "notebooks/decide_study.ipynb", {"out": str(tmp_path)})["tables"]
    assert tables["recorded"].loc["the labels, as a run", "score"] > 0.95
    assert "with SCORES" in (tmp_path / "tables.md").read_text()


def test_recorded_runs(shared, tmp_path):
    folder = shared / "benchmark"
    trials = Trials(tmp_path, folder / "test_metadata.csv")
    labels = read_answers(folder / "train_labels.csv")

    def decided(*names):
        return score(trials.decide(*(folder / f"predictions/{name}.csv" for name in names)), labels)["score"]

    alone = decided("gailforce")
    assert alone > trials.score(folder / "predictions/gailforce.csv", labels) + 0.02
    assert decided("qwen_9b") > trials.score(folder / "predictions/qwen_9b.csv", labels) + 0.06
    assert decided("gailforce", "optical_flow") > alone - 0.004
    assert decided("gailforce", "cynapfleet", "qwen_9b_hybrid", "videomae_time") > alone + 0.015
