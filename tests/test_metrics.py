import csv
import json
import math
from statistics import fmean, harmonic_mean

import pytest
from conftest import make

from accident_lib import metrics
from accident_lib.predictions import Answer, to_table
from accident_lib.tables import read_answers


def by_hand(predictions, labels):
    predicted = {row["path"]: row for row in csv.DictReader(predictions.read_text().splitlines())}
    rows = []
    for truth in csv.DictReader(labels.read_text().splitlines()):
        guess = predicted[truth["path"]]
        dt, dx, dy = (float(guess[name]) - float(truth[name]) for name in ("accident_time", "center_x", "center_y"))
        place = math.exp(-(dx**2 / (2 * 0.1271988**2) + dy**2 / (2 * 0.1188177**2)))
        rows.append((math.exp(-dt * dt / 2), place, guess["type"] == truth["type"]))
    means = [fmean(column) for column in zip(*rows)]
    return [*means, harmonic_mean(means), len(rows)]


@pytest.mark.parametrize("run", ["qwen_9b", "optical_flow", "qwen_9b_hybrid"])
def test_the_scorer_agrees_with_a_calculation_by_hand(run, shared):
    files = shared / f"benchmark/predictions/{run}.csv", shared / "benchmark/train_labels.csv"
    assert list(metrics.score(*map(read_answers, files)).values()) == pytest.approx(by_hand(*files))


def test_make_score_writes_the_known_figures(shared, tmp_path):
    make(
        "score",
        PRED=shared / "benchmark/predictions/qwen_9b.csv",
        LABELS=shared / "benchmark/train_labels.csv",
        OUT=tmp_path,
    )
    result = json.loads((tmp_path / "score.json").read_text())
    assert [round(result[name], 3) for name in ("T", "S", "C", "score", "clips")] == [0.506, 0.487, 0.493, 0.495, 507]


def test_the_papers_variants():
    labels = to_table({"a": Answer(5, 0.5, 0.5, "single"), "b": Answer(5, 0.5, 0.5, "single")})
    guesses = to_table({"a": Answer(6, 0.6, 0.5, "single"), "b": Answer(6, 0.6, 0.5, "t-bone")})
    assert metrics.score(guesses, labels, "winner")["T"] == pytest.approx(fmean(map(math.exp, (-2, -0.5, -0.125))))
    assert metrics.score(guesses, labels, "baseline")["score"] == pytest.approx(
        harmonic_mean([math.exp(-0.125), math.exp(-0.5), 1]) / 2
    )


def test_a_missing_prediction_is_named_and_leaves_no_score(tmp_path):
    answer = Answer(5, 0.5, 0.5, "single")
    to_table({"a.mp4": answer, "b.mp4": answer}).to_csv(tmp_path / "labels.csv", index=False)
    to_table({"a.mp4": answer}).to_csv(tmp_path / "run.csv", index=False)
    (tmp_path / "score.json").write_text("{}")
    assert "b.mp4" in make("score", fails=True, PRED=tmp_path / "run.csv", LABELS=tmp_path / "labels.csv", OUT=tmp_path)
    assert not (tmp_path / "score.json").exists()
