"""`focus` with models of known quality. They are simulated from the labels, so they show the rule and no accuracy."""

import json
import random
import shutil

import numpy as np
import pytest
from footage import SERVED, holds, run_cells, run_stages

from accident_lib import TYPES, vlm
from accident_lib.devtools.fake_server import asked_for, default_reply, scripted_server, trial_reply
from accident_lib.metrics import score
from accident_lib.predictions import read_summary, to_table
from accident_lib.tables import BOX_COLUMNS, join_key, read_answers
from accident_lib.vlm import belief


def at_random(fields, dice):
    def value(schema):
        if "enum" in schema:
            return dice.choice(schema["enum"])
        if schema["type"] == "array":
            xs, ys = (sorted(dice.randint(0, 1000) for _ in range(schema["minItems"] // 2)) for _ in "xy")
            return [each for pair in zip(xs, ys) for each in pair]
        return round(dice.uniform(schema["minimum"], schema["maximum"]), 2)

    return {name: value(schema) for name, schema in fields.items()}


def from_the_label(label, clip, frames):
    """What a flawless model would say of these frames."""
    times = clip.times[list(frames.indices)]
    crop = np.reshape(frames.box, (2, 2))
    box = ((label[BOX_COLUMNS].to_numpy(float).reshape(2, 2) - crop[0]) / (crop[1] - crop[0])).clip(0, 1) * 1000
    is_shown = times[0] <= label.accident_time <= times[-1] and holds(frames.box, (label.center_x, label.center_y))
    return {
        "collision": "yes" if is_shown else "no",
        "accident_time": round(times[min(np.searchsorted(times, label.accident_time - 0.005), len(times) - 1)], 2),
        "type": label.type,
        "bbox_2d": box.round().ravel().tolist(),
        "point": [round(1000 * label.center_x), round(1000 * label.center_y)],
    }


def simulated(labels, quality, by_clip, seed=0):
    """In place of `Session._answer`. A coin for each request, or for each clip, says whether it is right or random."""

    def answer(session, key, frames, prompt, schema):
        session.model.connection.ensure_tried()
        dice = random.Random(f"{seed} {session.clip.path} {frames} {prompt}")
        coin = random.Random(f"{seed} {session.clip.path}") if by_clip else dice
        said = at_random(schema["properties"], dice)
        if coin.random() < quality:
            said |= from_the_label(labels.loc[join_key(session.clip.path)], session.clip, frames)
        return {"text": json.dumps({name: said[name] for name in schema["properties"]}), "tokens": [], "usage": {}}

    return answer


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    """For each set of real clips, without metadata: the folder of its `motion` run, its labels and that score."""
    folder = tmp_path_factory.mktemp("real")
    found = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CACHE", str(folder / "cache"))
        for name in ("cctv", "varied"):
            shutil.copytree(shared / name / "real_videos", folder / name / "clips/real_videos")
            labels = read_answers(shared / name / "metadata-real.csv")
            answers = run_stages(folder / name / "clips", folder / name, ["motion"])
            found[name] = folder / name, labels, score(to_table(answers), labels)["score"]
    return found


def focus_on(folder, labels, script, monkeypatch, model):
    monkeypatch.setenv("CACHE", str(folder.parent / "cache"))
    with scripted_server(script, passes_trial=False) as endpoint:
        monkeypatch.setenv("ENDPOINT", endpoint)
        run_cells("focus", source=folder / "motion", out=folder / "focus", **SERVED | {"model": model})
    run_cells("decide", source=folder / "focus", out=folder / "decide")
    table = folder / "decide/predictions.csv"
    return score(read_answers(table), labels)["score"], " ".join(read_summary(table)["notes"])


def with_a_coin(quality, seed=0):
    """A server that gets each trial question right with this chance, and answers all else at random."""

    def script(body):
        dice = random.Random(f"{seed} {body}")
        return (dice.random() < quality and trial_reply(body)) or json.dumps(at_random(asked_for(body), dice))

    return script


def always_yes_at_random(body):
    said = json.loads(with_a_coin(0)(body))
    return json.dumps(said | dict.fromkeys(said.keys() & {"collision", "seen"}, "yes"))


BLIND = {"random": with_a_coin(0), "always yes": default_reply, "always yes, else random": always_yes_at_random}


@pytest.mark.parametrize(
    ("name", "kind"), [("cctv", "random"), ("varied", "always yes"), ("cctv", "always yes, else random")]
)
def test_a_blind_server_changes_nothing_and_is_said_not_to_be_believed(real, monkeypatch, name, kind):
    folder, labels, alone = real[name]
    with_model, notes = focus_on(folder, labels, BLIND[kind], monkeypatch, kind)
    assert with_model == pytest.approx(alone) and "the model was not believed" in notes


@pytest.mark.parametrize("quality", [0.3, 0.5, 0.7, 0.9, 1.0])
def test_a_model_of_any_quality_does_no_harm_and_a_flawless_one_is_followed(real, monkeypatch, quality):
    folder, labels, alone = real["varied"]
    monkeypatch.setattr(vlm.Session, "_answer", simulated(labels, quality, by_clip=False))
    with_model, _ = focus_on(folder, labels, with_a_coin(quality), monkeypatch, f"right {quality}")
    assert with_model >= (0.95 if quality == 1 else alone - 0.02)


def test_the_trial_alone_decides_for_a_single_clip():
    passed, failed = (dict.fromkeys(belief.TRIAL_LUCK, outcome) for outcome in (True, False))
    assert (
        belief.reliability(belief.trial_prior(passed), [])
        > 0.9
        > 0.2
        > belief.reliability(belief.trial_prior(failed), [])
    )


@pytest.mark.parametrize("truth", [0.1, 0.5, 0.9])
def test_the_reliability_is_recovered_from_times_alone(truth):
    dice = np.random.default_rng(0)
    is_near = (dice.random(2000) < truth) & (dice.random(2000) < belief.MOTION_IS_NEAR[1])
    gaps = np.where(is_near, dice.normal(0, belief.TIME_SIGMA, 2000), dice.uniform(-1.3, 0.8, 2000))
    found = belief.reliability(
        belief.trial_prior({}), [belief.joint_ratio([belief.time_ratio(gap, 2.1)], 1) for gap in gaps]
    )
    assert found == pytest.approx(truth, abs=0.05)


def test_naming_one_type_for_every_clip_earns_no_belief_even_if_it_is_the_commonest():
    def sure(kind):
        return {name: float(name == kind) for name in TYPES}

    kinds = ["t-bone"] * 26 + ["single"] * 14
    assert belief.TypeBelief.fit(0.9, [(sure("t-bone"), sure(kind)) for kind in kinds]).reliability < 0.3
    assert belief.TypeBelief.fit(0.9, [(sure(kind), sure(kind)) for kind in kinds]).reliability > 0.85
