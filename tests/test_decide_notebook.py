"""The notebook on simulated runs, and on the recorded ones. `pytest -s` prints the figures of docs/decide.md."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import make
from footage import run_cells

from accident_lib import TYPES
from accident_lib.clips import listed_clip
from accident_lib.dataset import find_dataset
from accident_lib.errors import RunError
from accident_lib.metrics import score
from accident_lib.predictions import (
    ALL_PARTS,
    Answer,
    check_submission,
    read_predictions,
    read_summary,
    write_predictions,
)
from accident_lib.stage import start_run
from accident_lib.tables import ANSWER_COLUMNS, read_answers

TYPE_SHARES = {"highway": [0.02, 0.25, 0.15, 0.55, 0.03], "signalized_intersection": [0.1, 0.06, 0.1, 0.1, 0.64]}
RECORDED = ["qwen_9b", "optical_flow", "qwen_9b_hybrid"]


def world(count, longest=30):
    """Labels with strong priors, which is when a prior can do most harm."""
    random = np.random.default_rng(0)
    duration = np.where(random.random(count) < 0.5, longest, random.uniform(4, longest, count))
    layouts = random.choice(list(TYPE_SHARES), count)
    table = {
        "path": [f"videos/{number}.mp4" for number in range(count)],
        "duration": duration,
        "scene_layout": layouts,
        "accident_time": random.gamma(4, 1.5, count) % duration,
        "center_x": random.beta(2.5, 2.5, count),
        "center_y": random.beta(2.5, 2.5, count),
        "type": [random.choice(TYPES, p=TYPE_SHARES[layout]) for layout in layouts],
    }
    return pd.DataFrame(table, index=table["path"]).round(3)


def simulate(labels, quality, seed=1, evidence=""):
    """Each part of an answer is right with a chance of about `quality`, and else uniform. Noise fades as it nears 1."""
    random, noise, answers = np.random.default_rng(seed), min(1, 2 * (1 - quality)), {}
    for clip in labels.itertuples():
        chance = quality + random.uniform(-1, 1) * min(quality, 1 - quality) / 2
        right = random.random(3) < chance
        if evidence == "probabilities":
            right[1] = right[0]  # a candidate's probability covers its time and its point

        def sighting(clip=clip, right=right):
            near = [clip.accident_time, clip.center_x, clip.center_y] + random.normal(0, [0.7, 0.06, 0.06]) * noise
            wild = random.uniform(0, [clip.duration, 1, 1])
            seen = np.where(right[[0, 1, 1]], near, wild).clip(0, [clip.duration, 1, 1])
            return dict(zip(["time", "x", "y"], seen.tolist()))

        place, kind = sighting(), clip.type if right[2] else str(random.choice(TYPES))
        types = {name: chance * (name == kind) + (1 - chance) / 5 for name in TYPES}
        found = {"candidates": [place | {"probability": chance}], "types": types}
        known = {"": {}, "probabilities": found, "stages": {"opinions": [place, sighting()]}}[evidence]
        answers[clip.path] = Answer(*place.values(), kind, evidence=known)
    return answers


class Bench:
    """Runs the notebook's cells in this process, which spares a kernel for each of the many cases."""

    def __init__(self, folder, metadata):
        self.folder, self.files = folder, 0
        clips = [listed_clip(*entry) for entry in find_dataset(self.file(metadata)).entries()]
        guesses = {clip.path: Answer(0.35 * clip.duration, 0.5, 0.5, "rear-end") for clip in clips}
        start_run(str(folder / "00_data"), clips, guesses, 0.25)
        self.durations = {clip.path: clip.duration for clip in clips}

    def file(self, content):
        if not isinstance(content, dict | pd.DataFrame):
            return str(content)
        self.files += 1
        file = self.folder / f"{self.files}.csv"
        write_predictions(file, content, {}) if isinstance(content, dict) else content.to_csv(file, index=False)
        return str(file)

    def decide(self, *runs, calibrate="", plot=False, **parameters):
        wiring = {"source": self.folder / "00_data", "out": self.folder / "out", "use_source": False}
        given = {"runs": [self.file(run) for run in runs], "calibrate": self.file(calibrate)}
        names = run_cells("decide", () if plot else ["show"], **wiring | given | parameters)
        file = self.folder / "out/predictions.csv"
        self.answers, self.notes = names["stage"].after, " ".join(read_summary(file)["notes"])
        table = read_answers(file)
        check_submission(table, self.durations)
        return table[ANSWER_COLUMNS]

    def gain(self, labels, run, *others, **parameters):
        decided = self.decide(run, *others, **parameters)
        before = score(read_answers(self.file(run)), labels)["score"]
        return before, score(decided, labels)["score"] - before


@pytest.fixture(scope="module")
def labels():
    return world(1000)


@pytest.fixture(scope="module")
def bench(tmp_path_factory, labels):
    return Bench(tmp_path_factory.mktemp("decide"), labels)


def values(answers):
    return {path: answer.values for path, answer in answers.items()}


@pytest.mark.parametrize("quality", [0.3, 0.5, 0.7, 0.9, 0.97, 1.0])
@pytest.mark.parametrize("aid", ["probabilities", "stages", "equal run", "weak run", "calibration"])
def test_evidence_keeps_a_prior_from_spoiling_a_run(bench, labels, aid, quality):
    run = simulate(labels, quality, evidence=aid if aid in ("probabilities", "stages") else "")
    others = [simulate(labels, quality if aid == "equal run" else 0.3, seed=2)] if aid.endswith("run") else []
    before, gain = bench.gain(labels[300:], run, *others, calibrate=labels[:300] if aid == "calibration" else "")
    print(f"{aid}, quality {quality}: {before:.3f} {gain:+.3f}")
    assert gain > (0.004 if quality == 0.3 else -0.005)


@pytest.mark.parametrize(("quality", "gains"), [(0.3, True), (0.5, True), (0.6, True), (0.7, None), (1.0, False)])
def test_a_bare_run_gains_up_to_the_winners_quality_and_is_told_the_assumption(bench, labels, quality, gains):
    before, gain = bench.gain(labels[300:], simulate(labels, quality))
    print(f"bare, quality {quality}: {before:.3f} {gain:+.3f}")
    assert gains is None or (gain > 0) == gains
    assert "reliability is assumed" in bench.notes


@pytest.mark.parametrize("sharpness", [1, 4, 16])
def test_a_prior_costs_nothing_when_false_candidates_look_like_crashes(bench, labels, sharpness):
    random, run = np.random.default_rng(0), {}
    for clip in labels.itertuples():
        chances = np.sort(random.dirichlet([sharpness, 1, 1]))[::-1]
        places = [[random.gamma(4, 1.5) % clip.duration, *random.beta(2.5, 2.5, 2)] for _ in chances]
        places[random.choice(3, p=chances)] = [clip.accident_time, clip.center_x, clip.center_y]
        candidates = [dict(zip(["time", "x", "y"], place), probability=p) for place, p in zip(places, chances)]
        run[clip.path] = Answer(*places[0], clip.type, evidence={"candidates": candidates, "types": {clip.type: 1}})
    assert bench.gain(labels, run)[1] > -0.005


@pytest.mark.parametrize("count", [50, 200])
def test_least_clips_are_enough_for_a_prior(tmp_path, count):
    labels = world(count)
    bench = Bench(tmp_path, labels)
    gain = np.mean([bench.gain(labels, simulate(labels, 0.55, seed))[1] for seed in range(10)])
    print(f"bare, quality 0.55, {count} clips: {gain:+.3f}")
    assert gain > 0


def test_a_bare_run_can_be_declared_reliable(bench, labels):
    sure = dict.fromkeys(["time", "point", "type"], 0.999)
    assert bench.gain(labels, simulate(labels, 1.0), assumed_reliability=sure)[1] > -0.005


def test_order_of_rows_and_files_does_not_matter(bench, labels, tmp_path):
    runs = [simulate(labels, quality, seed) for seed, quality in enumerate([0.5, 0.6, 0.4])]
    forwards = bench.decide(*runs)
    backwards = Bench(tmp_path, labels[::-1]).decide(*(dict(reversed(run.items())) for run in runs[::-1]))
    assert forwards.sort_index().equals(backwards.sort_index())


def test_a_copy_is_no_second_opinion(bench, labels):
    run, other = simulate(labels, 0.5), simulate(labels, 0.5, seed=2)
    assert bench.decide(run, other).equals(bench.decide(run, run, other))
    file = bench.file(run)
    assert bench.decide(file).equals(bench.decide(file, file))
    unsure = run | {path: run[path].but(time=0.0) for path in labels.index[:200]}
    assert bench.decide(unsure).equals(bench.decide(unsure, unsure))


def test_two_flawless_files_that_agree_everywhere_pass_through(bench, labels):
    run = simulate(labels, 1.0)
    bench.decide(run, run)
    assert values(bench.answers) == values(run) and "give only one" in bench.notes


def test_a_sure_candidate_stays_put_beside_a_near_rival(bench, labels):
    run = {}
    for path, each in simulate(labels, 0.5).items():
        place = {"time": each.time, "x": each.x, "y": each.y, "probability": 0.9}
        rival = {"time": each.time + 1, "x": abs(each.x - 0.1), "y": each.y, "probability": 0.1}
        run[path] = each.but(evidence={"candidates": [place, rival]})
    decided, given = bench.decide(run), read_answers(bench.file(run))
    assert np.allclose(decided[ANSWER_COLUMNS[:3]], given[ANSWER_COLUMNS[:3]], atol=1e-4)


def test_a_second_run_picks_among_candidates_and_the_point_follows_the_moment(bench, labels):
    run = simulate(labels, 0.8, evidence="probabilities")
    other, path = simulate(labels, 0.8, seed=2), labels["duration"].idxmax()
    first = {"time": 4.0, "x": 0.2, "y": 0.2, "probability": 0.5, "types": {"single": 1.0}}
    second = {"time": 12.0, "x": 0.8, "y": 0.8, "probability": 0.4, "types": {"head-on": 1.0}}
    run[path] = Answer(4.0, 0.2, 0.2, "single", evidence={"candidates": [first, second]})
    other[path] = Answer(12.0, 0.8, 0.8, "head-on")
    assert bench.decide(run).loc[path].tolist()[:3] == pytest.approx([4, 0.2, 0.2], abs=0.1)
    assert bench.decide(run, other).loc[path].tolist() == pytest.approx([12, 0.8, 0.8, "head-on"], abs=0.02)


def test_calibration_removes_a_bias_and_names_its_clips(bench, labels):
    run = {path: each.but(time=each.time + 3, x=0.9 * each.x + 0.1) for path, each in simulate(labels, 0.9).items()}
    before, gain = bench.gain(labels[200:], run, calibrate=labels[:200])
    assert before < 0.2 and before + gain > 0.85
    assert "calibrated" in bench.notes
    assert read_summary(bench.folder / "out/predictions.csv")["calibrated_on"] == sorted(labels.index[:200])


def test_a_fallback_row_is_no_evidence(bench, labels):
    run, other = simulate(labels, 1.0, evidence="probabilities"), simulate(labels, 0.9, seed=2)
    failed = {path: Answer(1.0, 0.5, 0.5, "rear-end", guessed=ALL_PARTS) for path in labels.index[:100]}
    assert score(bench.decide(run | failed, other), labels[:100])["score"] > 0.8


def test_status_evidence_original_and_confidence_are_kept(bench, labels):
    run, path = simulate(labels, 0.6, evidence="probabilities"), labels.index[0]
    run[path] = run[path].but(status="truncated: used up to 9.0 s")
    source = bench.folder / "11_motion/predictions.csv"
    write_predictions(
        source, run, read_summary(bench.folder / "00_data/predictions.csv") | {"clips_file": "../00_data/clips.jsonl"}
    )
    bench.decide(source=str(source), use_source=True, plot=True)
    kept = read_predictions(bench.folder / "out/predictions.csv")[path]
    assert (kept.status, kept.evidence) == (run[path].status, run[path].evidence)
    assert list(kept.trace["original"].values()) == [run[path].values]
    assert list(kept.trace["confidence"]) == ["T", "S", "C"] and "assumed" not in bench.notes


@pytest.mark.parametrize("count", [1, 5])
def test_a_handful_of_clips_pass_through_but_two_runs_still_meet(tmp_path, count):
    few = world(count)
    bench, run = Bench(tmp_path, few), simulate(few, 0.5)
    bench.decide(run, plot=True)
    assert values(bench.answers) == values(run) and "too few" in bench.notes
    assert score(bench.decide(simulate(few, 0.99), simulate(few, 0.99, seed=2)), few)["score"] > 0.97


@pytest.mark.parametrize(("longest", "columns"), [(30, ["path"]), (3600, ["path", "duration"])])
def test_without_metadata_and_on_hour_long_clips(tmp_path, longest, columns):
    labels = world(300, longest)
    bench = Bench(tmp_path, labels[columns])
    assert bench.gain(labels, simulate(labels, 0.4))[1] > 0
    assert bench.gain(labels, simulate(labels, 0.6), simulate(labels, 0.6, seed=2))[1] > 0.03


def test_without_a_run_only_labels_can_improve_on_the_guess(bench, labels):
    guess = score(bench.decide(), labels[300:])["score"]
    assert "no run" in bench.notes
    assert score(bench.decide(calibrate=labels[:300]), labels[300:])["score"] > guess + 0.1


def test_bad_input_is_named(bench, labels):
    with pytest.raises(RunError, match="labels none of the clips"):
        bench.decide(calibrate=labels.assign(path="other/" + labels["path"]))
    with pytest.raises(RunError, match="assumed_reliability"):
        bench.decide(assumed_reliability={"time": 0.9})


def test_make_decide(bench, labels, tmp_path):
    files = [bench.file(simulate(labels, 0.5, seed)) for seed in (1, 2)]
    printed = make(
        "decide", PRED=" ".join(files), METADATA=bench.file(labels), CALIBRATE=bench.file(labels[:300]), OUT=tmp_path
    )
    make("score", PRED=tmp_path / "submission.csv", LABELS=bench.file(labels), OUT=tmp_path)
    result = json.loads((tmp_path / "score.json").read_text())
    assert "calibrated" in printed and result["clips"] == 700
    assert result["score"] > score(read_answers(files[0]), labels)["score"] + 0.05


@pytest.fixture(scope="module")
def recorded(shared, tmp_path_factory):
    folder = shared / "benchmark"
    bench = Bench(tmp_path_factory.mktemp("recorded"), folder / "test_metadata.csv")
    return bench, read_answers(folder / "train_labels.csv"), [folder / f"predictions/{name}.csv" for name in RECORDED]


def report(name, predictions, labels):
    result = score(predictions, labels)
    print(name, *(f"{part} {value:.3f}" for part, value in result.items() if part != "clips"))
    return result["score"]


def test_recorded_runs_zero_shot(recorded):
    bench, labels, files = recorded
    before = [report(file.stem, read_answers(file), labels) for file in files]
    after = [report(f"{file.stem} decided", bench.decide(file), labels) for file in files]
    assert after[0] >= 0.55 and all(np.greater(after, before))
    assert report("all three", bench.decide(*files), labels) > max(before)
    assert report("qwen_9b and optical_flow", bench.decide(*files[:2]), labels) > before[0]
    assert report("optical_flow and qwen_9b_hybrid", bench.decide(*files[1:]), labels) > before[1]
    assert report("priors alone", bench.decide(files[0], priors_only=True), labels) < 0.45


def test_recorded_runs_on_the_labelled_clips_alone(recorded, tmp_path):
    _, labels, files = recorded
    bench = Bench(tmp_path, labels)
    assert report("507 clips, qwen_9b", bench.decide(files[0]), labels) > 0.53
    report("507 clips, qwen_9b and optical_flow", bench.decide(*files[:2]), labels)
    assert "ranked wrongly" in bench.notes


def test_recorded_runs_calibrated(recorded):
    bench, labels, files = recorded
    folds = np.random.default_rng(0).permutation(len(labels)) % 10

    def cross_validated(*runs):
        held_out = [bench.decide(*runs, calibrate=labels[folds != k]).loc[labels.index[folds == k]] for k in range(10)]
        return pd.concat(held_out)

    assert report("all three, calibrated", cross_validated(*files), labels) >= 0.58
    assert report("priors alone, calibrated", cross_validated(), labels) < 0.45
