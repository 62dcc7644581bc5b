"""Training the judge, and running what was trained."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import REPO
from footage import run_stages

from accident_lib.motion.examples import altered
from accident_lib.motion.judge import SHIPPED_WEIGHTS, Verdicts, judged, session
from accident_lib.motion.views import mirrored, network_inputs
from accident_lib.pipeline.notebooks import run_cells


@pytest.fixture(scope="module")
def trained(tmp_path_factory, drawn):
    """The training notebook's variables, after a short run on a few scenes and the demo's labelled clips."""
    folder = tmp_path_factory.mktemp("trained")
    short = {
        "out": str(folder),
        "seed": 1,
        "scenes": 20,
        "datasets": [str(drawn)],
        "steps": 120,
        "batch": 32,
        "width": 32,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CACHE", str(folder / "cache"))
        return run_cells(REPO / "notebooks/train_judge.ipynb", short | {"layers": 1}, skipped=["show"])


def test_a_short_run_learns_from_scenes_and_labelled_clips(trained):
    assert len(trained["sources"]) > 20
    history = trained["history"].drop(columns="time")  # the cues are already close, so that takes longer
    assert (history[-20:].mean() < history[:10].mean()).all()
    examples = trained["examples"]
    crash = judged(examples.views, trained["weights"]).crash
    assert (crash[examples.truth.crash, None] > crash[~examples.truth.crash]).mean() > 0.8


def test_the_saved_file_computes_what_the_network_does(trained):
    inputs = network_inputs(trained["examples"].rows(np.arange(7)).views)
    with torch.no_grad():
        expected = trained["network"](**{name: torch.from_numpy(array) for name, array in inputs.items()})
    for name, found in zip(Verdicts._fields, session(trained["weights"], ()).run(None, inputs)):
        assert found == pytest.approx(getattr(expected, name).numpy(), abs=2e-3), name


def test_motion_takes_the_new_judge(trained, drawn, tmp_path):
    file = drawn / "real_videos/t-bone.mp4"
    [shipped] = run_stages(file, tmp_path, ["motion"]).values()
    [own] = run_stages(file, tmp_path, ["motion"], judge=trained["weights"]).values()
    assert own.status == "ok" and own.values != shipped.values


def test_altered_copies_keep_the_box_on_the_vehicles(trained):
    def share_in_box(inputs, truth):
        apart = abs(inputs["place"] - np.column_stack([truth.centre.real, truth.centre.imag])[:, None])
        inside = (apart < np.column_stack([truth.size.real, truth.size.imag])[:, None] / 2 + 3).all(2)
        return inside[inputs["velocity"].any((2, 3))].mean()

    examples = trained["examples"]
    crashes = examples.rows(examples.truth.crash & examples.truth.proposed)
    plain = share_in_box(network_inputs(crashes.views), crashes.truth)
    for seed in range(6):
        assert share_in_box(*altered(crashes, np.random.default_rng(seed))) > 0.8 * plain > 0.2


def test_the_shipped_judge_is_small_names_no_folder_and_sees_left_and_right_alike(trained):
    content = SHIPPED_WEIGHTS.read_bytes()
    assert len(content) < 2e6 and b".py" not in content
    views = trained["examples"].views
    plain = judged(views, SHIPPED_WEIGHTS)
    assert judged(mirrored(views), SHIPPED_WEIGHTS).centre == pytest.approx(plain.centre * (-1, 1), abs=0.01)


def test_the_shipped_judge_knows_the_type_of_most_simulated_crashes(trained):
    examples = trained["examples"]
    crashes = examples.rows(examples.truth.crash & examples.truth.proposed)
    assert (judged(crashes.views, SHIPPED_WEIGHTS).types.argmax(1) == crashes.truth.type).mean() > 0.6


def test_the_judge_starts_no_telemetry(drawn, tmp_path):
    """With telemetry, ONNX Runtime would keep a device's number and a queue of reports in the user's cache folder."""
    home = tmp_path / "home"
    home.mkdir()
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_", "CI"))}
    command = [sys.executable, "-m", "accident_lib", "predict", next(drawn.rglob("t-bone.mp4"))]
    subprocess.run(command, env=variables | {"HOME": str(home)}, check=True)
    assert not list(home.rglob("*onnxruntime*"))
