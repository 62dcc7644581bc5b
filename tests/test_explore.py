import cv2
import numpy as np
import pytest
from conftest import REPO
from footage import run_stages
from test_analysis import finished, labelled

from accident_lib.analysis.diagnosis import diagnosis
from accident_lib.analysis.runs import load_runs
from accident_lib.errors import RunError
from accident_lib.pipeline.notebooks import run_cells
from accident_lib.vlm.frames import FrameSpec


def explorer(*runs):
    """The notebook's names after its last cell, so that a test can work its widgets."""
    return run_cells(REPO / "notebooks/explore.ipynb", {"runs": list(map(str, runs))})


def test_the_pickers_and_the_slider_redraw_the_frame_and_the_models_words(drawn, tmp_path):
    table = drawn / "metadata-real.csv"
    exchange = {"shots": FrameSpec([0, 9], (320, 180)).record(), "prompt": "When?", "reply": "<b>now</b>", "usage": {}}
    asked = finished(tmp_path / "asked", "vlm", table, answer={"type": "single", "trace": {"exchanges": [exchange]}})
    by_clip = {"trace": {"similarities": {"single": 0.2, "t-bone": 0.31}}}
    ui = explorer(asked, finished(tmp_path / "plain", "baseline", table, late=2.0, answer=by_clip))
    clips, slider, frame = ui["clip_picker"], ui["slider"], ui["frame"]

    assert list(clips.options)[-1].startswith("real_videos/single.mp4")  # the only right type, so the best
    clips.value = "videos/head-on.mp4"
    assert (slider.value, slider.max) == (2.4, 6.0)
    at_impact = bytes(frame.value)
    slider.value = 0.0
    assert bytes(frame.value) != at_impact
    _, count, seen, prompt, reply = ui["found"].children
    assert cv2.imdecode(np.frombuffer(seen.value, np.uint8), cv2.IMREAD_COLOR).shape[1] >= 2 * 320
    assert "2 of the 2 frames" in count.value and "When?" in prompt.value and "&lt;b&gt;now" in reply.value
    assert "The type is single, not head-on. No stage had it right." in ui["overview"].children[0].value
    assert slider.continuous_update

    ui["run_picker"].index = 1
    assert (clips.value, slider.value) == ("videos/head-on.mp4", 4.4)
    assert "The time is 2.0 s late" in ui["overview"].children[0].value
    assert "t-bone    0.31" in ui["found"].children[-1].value


def test_every_stage_of_winner_is_shown_with_the_detectors_boxes(drawn, tmp_path):
    trace = {"boxes": [[0.1, 0.1, 0.4, 0.4]]}
    run = finished(tmp_path / "run", "winner", drawn / "metadata-real.csv", answer={"trace": trace})
    ui = run_cells(REPO / "notebooks/explore.ipynb", {"runs": str(run)})
    assert len(ui["stage_picker"].options) == 10 and "second_20_stage1_scan" in ui["stage_picker"].options
    assert "1 boxes" in ui["found"].children[1].value


def test_a_motion_run_shows_its_candidates_and_cues_and_which_candidate_was_right(drawn, tmp_path):
    run_stages(drawn / "real_videos/t-bone.mp4", tmp_path, ["motion"])
    [run] = load_runs([tmp_path / "motion"])
    second = run.answers["t-bone.mp4"].evidence["candidates"][1]
    label = {"accident_time": second["time"], "center_x": second["x"], "center_y": second["y"], "type": "t-bone"}
    assert "Candidate 2 of" in diagnosis(run, "t-bone.mp4", label)[-1]
    assert "None of the" in diagnosis(run, "t-bone.mp4", label | {"center_x": 0.0, "center_y": 0.0})[-1]
    figure = explorer(run.file)["cue_plot"](run, "t-bone.mp4", None)
    times, evidence = figure.axes[0].lines[0].get_data()
    assert times[np.nanargmax(evidence)] == pytest.approx(3.6, abs=0.4)


def test_a_run_without_videos_says_what_works_instead(tmp_path):
    with pytest.raises(RunError, match="no videos.*make report"):
        explorer(finished(tmp_path / "run", "vlm", labelled(tmp_path, 3)))
