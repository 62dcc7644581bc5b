"""The estimate, the bill and the cap, against a server that keeps its own count."""

import json
import os
import re
import signal
import subprocess
import threading

import pytest
from conftest import REPO, make, make_command
from footage import SERVED, images_of, run_stages

import accident_lib
from accident_lib.devtools.fake_server import default_reply, scripted_server, texts_of, trial_reply
from accident_lib.devtools.speed import copies
from accident_lib.errors import RunError
from accident_lib.predictions import read_predictions
from accident_lib.vlm.frames import visual_tokens

PRICE = (2, 8)
COUNTS = {
    "by the pixel": lambda width, height: visual_tokens((width, height)) + 2,
    "by the tile": lambda width, height: 85 + 170 * -(-width // 512) * -(-height // 512),
    "by the image": lambda width, height: 1120,
}


class Till:
    """A script that bills each request as it arrives."""

    def __init__(self, count=COUNTS["by the pixel"]):
        self.count, self.charges, self.on_request = count, [], lambda: None

    @property
    def dollars(self):
        return sum(self.charges)

    def __call__(self, body):
        text = trial_reply(body) or default_reply(body)
        prompt = sum(self.count(*image.shape[1::-1]) for image in images_of(body)) + len("".join(texts_of(body))) // 3
        usage = {"prompt_tokens": prompt, "completion_tokens": len(text) // 3}
        self.charges.append((PRICE[0] * prompt + PRICE[1] * usage["completion_tokens"]) / 1e6)
        return self.on_request() or (200, json.dumps({"choices": [{"message": {"content": text}}], "usage": usage}))


@pytest.fixture
def till(request, monkeypatch):
    till = Till(COUNTS[getattr(request, "param", "by the pixel")])
    with scripted_server(till, passes_trial=False) as endpoint:
        monkeypatch.setenv("ENDPOINT", endpoint)
        monkeypatch.setenv("PRICE", "{} {}".format(*PRICE))
        yield till


@pytest.fixture
def given(drawn, tmp_path):
    return {"PRESET": "focus", "MODEL": "scripted", "DATA": drawn, "OUT": tmp_path / "out"}


def unasked(out):
    answers = read_predictions(out / "submission.csv")
    return {path for path, answer in answers.items() if any(each.kind == "not_asked" for each in answer.problems)}


def expected_dollars(printed):
    return float(re.search(r"dollars +\$([\d.]+)", printed)[1])


@pytest.mark.parametrize("till", ["by the pixel", "by the tile"], indirect=True)
def test_the_estimate_sends_nothing_and_is_within_a_quarter_of_the_bill(till, given):
    if till.count is not COUNTS["by the pixel"]:  # which only its trial can tell
        make("submission", LIMIT=1, **given)
    before = till.dollars
    estimated = expected_dollars(make("estimate", **given))
    assert till.dollars == before
    printed = make("submission", **given)
    assert estimated == pytest.approx(till.dollars - before, rel=0.25)
    assert f"{len(till.charges)} requests" in printed and re.search(r"billed [\d,]+ tokens, \$", printed)
    assert float(re.search(r"out, \$([\d.]+)\.\n", printed)[1]) == pytest.approx(till.dollars, abs=0.005)


def test_a_budget_holds_across_a_kill_and_goes_on_when_raised(till, given, drawn, tmp_path):
    given["DATA"] = copies(sorted(drawn.rglob("*.mp4")) * 3, tmp_path / "clips")
    run = subprocess.Popen(make_command("submission", BUDGET=0.06, **given), cwd=REPO, start_new_session=True)
    once = threading.Lock()
    till.on_request = lambda: len(till.charges) >= 8 and once.acquire(False) and os.killpg(run.pid, signal.SIGKILL)
    assert run.wait(120) == -signal.SIGKILL

    printed = make("submission", BUDGET=0.06, **given)
    assert 0.03 < till.dollars <= 0.06 and "BUDGET=0.06 is spent" in printed
    left = unasked(given["OUT"])
    motion = read_predictions(given["OUT"] / "11_motion/predictions.csv")
    best = {path: answer.evidence["candidates"][0] for path, answer in motion.items()}
    sureness = {path: each["probability"] * max(each["types"].values()) for path, each in best.items()}
    assert 0 < len(left) < 15 and min(map(sureness.get, left)) >= max(map(sureness.get, motion.keys() - left))
    surest = max(sureness, key=sureness.get)
    assert read_predictions(given["OUT"] / "submission.csv")[surest].values == motion[surest].values

    paid, submission = till.dollars, (given["OUT"] / "submission.csv").read_text()
    make("submission", **given | {"BUDGET": 0, "ENDPOINT": "", "OUT": tmp_path / "free"})
    assert till.dollars == paid and (tmp_path / "free/submission.csv").read_text() == submission
    make("submission", BUDGET=1, **given)
    assert till.dollars > paid and not unasked(given["OUT"])


def test_an_expensive_run_needs_a_budget_in_make_python_and_a_notebook(till, given, drawn, tmp_path, monkeypatch):
    monkeypatch.setenv("PRICE", "2000 2000")
    assert "needs a BUDGET" in make("submission", fails=True, **given)
    with pytest.raises(RunError, match="needs a BUDGET"):
        accident_lib.predict(drawn / "real_videos/t-bone.mp4", "vlm", model="scripted")
    with pytest.raises(RunError, match="needs a BUDGET"):
        run_stages(drawn, tmp_path, ["stage1_scan"], **SERVED)
    assert not till.charges


@pytest.mark.parametrize("till", ["by the image"], indirect=True)
def test_a_run_that_the_trial_shows_to_be_expensive_stops_there(till, given):
    assert "needs a BUDGET" in make("submission", fails=True, PRICE="150 150", **given)
    assert len(till.charges) == 4


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"price": "", "budget": 1}, "needs the price"),
        ({"price": "3"}, "PRICE takes"),
        ({"budget": "nan"}, "BUDGET takes"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused(till, drawn, variables, message):
    with pytest.raises(RunError, match=message):
        accident_lib.predict(drawn / "real_videos/t-bone.mp4", "focus", model="scripted", **variables)
    assert not till.charges


def test_when_the_credit_runs_out_the_submission_is_whole(till, given):
    till.on_request = lambda: len(till.charges) > 7 and (402, "Payment required")
    assert "out of credit" in make("submission", **given)
    assert len(read_predictions(given["OUT"] / "submission.csv")) == 5 and unasked(given["OUT"])


def test_kaggle_has_a_submission_from_motion_on_and_stops_in_time(till, given):
    seen = []
    till.on_request = lambda: seen.append((given["OUT"] / "submission.csv").read_text())
    given |= {"PRESET": "kaggle", "LIMIT": 2, "BUDGET": 1}
    assert "max_hours = 1e-06 had passed" in make("submission", max_hours="1e-6", **given) and not seen
    from_motion = (given["OUT"] / "submission.csv").read_text()
    assert "Provisional" not in make("submission", **given)
    assert set(seen) == {from_motion}
