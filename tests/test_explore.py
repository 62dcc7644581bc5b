import cv2
import numpy as np
import pytest
from conftest import REPO
from test_analysis import finished, labelled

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
    ui = explorer(asked, finished(tmp_path / "plain", "baseline", table, late=1.0))
    clips, slider, frame = ui["clip_picker"], ui["slider"], ui["frame"]

    assert list(clips.options)[-1].startswith("real_videos/single.mp4")  # the only right type, so the best
    clips.value = "videos/head-on.mp4"
    assert (slider.value, slider.max) == (2.4, 6.0)
    at_impact = bytes(frame.value)
    slider.value = 0.0
    assert bytes(frame.value) != at_impact
    _, seen, prompt, reply = ui["said"].children
    assert cv2.imdecode(np.frombuffer(seen.value, np.uint8), cv2.IMREAD_COLOR).shape[1] >= 2 * 320
    assert "When?" in prompt.value and "&lt;b&gt;now" in reply.value
    legend = ui["moment"](ui["run_picker"].value, clips.value, 0).legends[0]
    assert [text.get_text() for text in legend.texts][3:5] == ["23_type_rule: 2.40 s, single", "truth: 2.40 s, head-on"]

    ui["run_picker"].index = 1
    assert (clips.value, slider.value) == ("videos/head-on.mp4", 3.4)
    assert "asked no model" in ui["said"].children[-1].value


def test_a_run_without_videos_says_what_works_instead(tmp_path):
    with pytest.raises(RunError, match="no videos.*make report"):
        explorer(finished(tmp_path / "run", "vlm", labelled(tmp_path, 3)))
