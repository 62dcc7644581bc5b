import json
from pathlib import Path

import pytest
from conftest import REPO

from accident_lib.errors import RunError
from accident_lib.presets import plan, preset_files, read_layer


def parameters(preset, **overrides):
    return {step.name: step.parameters for step in plan(preset, [overrides], Path("out"))}


def test_every_preset_resolves():
    assert all(list(parameters(name))[-1] == "40_submission" for name in preset_files() if "models/" not in name)


def test_the_winner_is_the_papers():
    steps = parameters("winner")
    assert [steps[name]["model"].split("-")[2] for name in ("20_stage1_scan", "second_22_stage3_point")] == [
        "32B",
        "235B",
    ]
    assert steps["30_ensemble"]["second_source"] == "out/second_23_type_rule"
    assert steps["31_bbox_snap"]["detector"] == "retinanet"


def test_overrides_go_to_every_stage_or_to_one_and_stages_can_be_skipped():
    steps = parameters("vlm", longest_side=512, stage3_point={"longest_side": 1024}, skip=["stage2_time"])
    assert [steps[name]["longest_side"] for name in ("20_stage1_scan", "22_stage3_point")] == [512, 1024]
    assert steps["22_stage3_point"]["source"] == "out/20_stage1_scan"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"alhpa": 1}, "Did you mean 'alpha'"),
        ({"stage2_time": {"delta_mx": 1}}, "Did you mean 'delta_max'"),
        ({"skip": ["stage2"]}, "Did you mean 'stage2_time'"),
        ({"delta_max": -1.5}, "positive"),
        ({"fps": 0}, "positive"),
        ({"chain": []}, "no `chain`"),
        ({"scene_hint": "false"}, "takes a bool"),
        ({"flow_frames": 3}, "Unknown parameter 'flow_frames'"),  # of a stage that this preset does not run
    ],
)
def test_a_wrong_override_is_an_error_with_a_suggestion(overrides, message):
    with pytest.raises(RunError, match=message):
        parameters("vlm", **overrides)


def test_exponents_are_numbers(tmp_path):
    (tmp_path / "p.yaml").write_text("epsilon: 1e-6")
    assert read_layer(tmp_path / "p.yaml") == {"epsilon": 1e-6}


def test_notebooks_are_kept_without_outputs():
    for notebook in REPO.glob("notebooks/*.ipynb"):
        assert not any(cell.get("outputs") for cell in json.loads(notebook.read_text())["cells"]), notebook
