import json
from pathlib import Path

import pytest
from conftest import REPO

from accident_lib.errors import RunError
from accident_lib.pipeline import shipped
from accident_lib.pipeline.overrides import read_overrides
from accident_lib.pipeline.presets import plan, preset_files, without_effect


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
    assert [steps["31_bbox_snap"][name] for name in ("detector", "snap_rule")] == ["retinanet", "smallest_move"]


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
        ({"delta_max": -1.5}, "'delta_max' cannot be -1.5.*>= 0"),
        ({"fps": 0}, "'fps' cannot be 0.*> 0"),
        ({"finalists": 1}, ">= 2"),
        ({"alpha": float("nan")}, "'alpha' cannot be nan"),
        ({"prompt": "When?"}, "different parameter in stage1_scan and stage2_time and stage3_point"),
        ({"extends": "motion"}, "only in a preset"),
        ({"out": "elsewhere"}, "Unknown parameter 'out'"),
        ({"chain": ["type_rule", "type_rule"]}, "twice"),
        ({"chain": []}, "no `chain`"),
        ({"scene_hint": "false"}, "Expected `bool`"),
        ({"flow_frames": 3}, "Unknown parameter 'flow_frames'"),  # of a stage that this preset does not run
    ],
)
def test_a_wrong_override_is_an_error_with_a_suggestion(overrides, message):
    with pytest.raises(RunError, match=message):
        parameters("vlm", **overrides)


def test_exponents_are_numbers(tmp_path):
    (tmp_path / "p.yaml").write_text("epsilon: 1e-6")
    assert read_overrides(tmp_path / "p.yaml") == {"epsilon": 1e-6}


def test_notebooks_are_kept_without_outputs():
    for notebook in REPO.glob("notebooks/*.ipynb"):
        assert not any(cell.get("outputs") for cell in json.loads(notebook.read_text())["cells"]), notebook


def test_b10_a_name_that_means_two_things_needs_its_stage():
    with pytest.raises(RunError, match=r"motion: \{doubt"):
        parameters("focus", doubt=0.7)
    steps = parameters("focus", motion={"doubt": 0.7})
    assert (steps["11_motion"]["doubt"], steps["24_focus"]["doubt"]) == (0.7, 0.02)
    assert parameters("motion", doubt=0.7)["11_motion"]["doubt"] == 0.7


def test_b10_mappings_merge_and_null_removes_an_entry():
    before = parameters("motion")["11_motion"]
    odds = {"highway": {"t-bone": 1}, "tunnel": None}
    after = parameters("motion", powers={"spin": 0}, same_event={"seconds": 2}, layout_odds=odds)["11_motion"]
    assert after["powers"] == before["powers"] | {"spin": 0} and after["same_event"] == {"seconds": 2, "pixels": 120}
    assert after["layout_odds"]["highway"] == {"t-bone": 1, "head-on": 0.2}
    assert set(before["layout_odds"]) - set(after["layout_odds"]) == {"tunnel"}
    with pytest.raises(RunError, match="unknown field `spn`"):
        parameters("motion", powers={"spn": 0})


def test_b10_focus_refuses_too_few_requests_for_a_zoom():
    with pytest.raises(RunError, match="max_requests"):
        parameters("focus", max_requests=4)


def test_b6_a_snap_added_to_any_preset_has_the_real_detector():
    assert parameters("motion", chain=["motion", "bbox_snap"])["31_bbox_snap"]["detector"] == "retinanet"


def test_a_range_comes_from_the_notebook_and_not_from_a_name():
    assert parameters("motion", delay=-0.1)["11_motion"]["delay"] == -0.1


def test_a_key_given_twice_is_refused(tmp_path):
    (tmp_path / "p.yaml").write_text("motion: {reach: 30}\nlimit: 3\nmotion: {delay: 0}")
    with pytest.raises(RunError, match="'motion' is given a second time in line 3"):
        read_overrides(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ({"alpha": 1, "skip": ["stage2_time"]}, "`alpha`"),
        ({"skip": ["motion"]}, "`skip: motion`"),
        ({"second": {"model": "other"}}, "`second`"),
        ({"backend": "transformers", "serve": {"dtype": "half"}}, "`serve`"),
    ],
)
def test_what_has_no_effect_is_named(overrides, named):
    [note] = without_effect("vlm", [overrides], plan("vlm", [overrides], Path()))
    assert note.startswith(named)


def test_the_record_of_what_ships_is_up_to_date():
    assert shipped.shipped() == shipped.present(), "Run: python -m accident_lib.pipeline.shipped"
