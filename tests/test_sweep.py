import numpy as np
import pandas as pd
import pytest
from conftest import make
from footage import SERVED, parts_of, worked_example

import accident_lib
from accident_lib.analysis.sweeps import Sweep
from accident_lib.devtools.fake_server import scripted_server
from accident_lib.errors import RunError
from accident_lib.pipeline.sweeping import default_of
from accident_lib.vlm.bill import Bill


def test_one_command_gives_a_table_a_curve_and_each_clips_scores(drawn, tmp_path):
    printed = make("sweep", DATA=drawn, LIMIT=2, VARY="delay", VALUES="1, -0.5 0", OUT=tmp_path, chain="[motion]")
    table = pd.read_csv(tmp_path / "sweep_delay.csv", index_col="delay")
    assert list(table.index) == ["-0.5", "0 (default)", "1"] and "0 (default)" in printed
    assert table["Measured T"].tolist() == pytest.approx(np.exp([-0.125, 0, -0.5]), abs=0.12)
    assert table["Δ from default high"].iloc[2] < 0 and (tmp_path / "sweep_delay_column.pdf").exists()
    assert {file.parent.name for file in tmp_path.glob("*/run.json")} == {"delay_-0.5", "delay_1", "motion"}
    clips = pd.read_csv(tmp_path / "delay_1/clip_scores.csv")
    assert clips["time_error"].tolist() == pytest.approx([1, 1], abs=0.3)
    assert clips["T"].mean() == pytest.approx(table["Measured T"].iloc[2], abs=1e-3)


def test_prompts_are_swept_from_python(drawn, tmp_path):
    def script(body):
        is_better = "carefully" in parts_of(body)[-1]["text"]
        return '{"point": [500, 500]}' if is_better else worked_example(body)

    start = "Look at this frame from a traffic camera, and point "
    with scripted_server(script) as endpoint:
        options = SERVED | {"endpoint": endpoint, "chain": ["stage3_point"], "limit": 2}
        table = accident_lib.sweep("vlm", drawn, "prompt", [start + "carefully.", start + "now."], tmp_path, **options)
    assert table["prompt"].is_unique and table["Measured S"].idxmax() == 1
    assert table["Measured S"][0] == table["Measured S"][2] and (tmp_path / "sweep_prompt.png").exists()


@pytest.mark.parametrize(
    "preset, parameter, layer, default",
    [
        ("motion", "reach", {}, 40),
        ("motion", "reach", {"reach": 25}, 25),
        ("motion", "motion.powers.spin", {}, 1),
        ("motion", "layout_odds.city_street.single", {}, None),
        ("winner", "second.skip", {"skip": ["bbox_snap"]}, []),
        ("winner", "second.alpha", {"second": {"alpha": 0.5}}, 0.5),
    ],
)
def test_the_default_is_the_value_that_the_run_would_have(preset, parameter, layer, default):
    assert default_of(Sweep(preset, parameter, [2]), [layer]) == default


def test_a_fault_shows_before_anything_runs(drawn, tmp_path):
    for data, parameter, values, message in [
        (drawn, "raech", [1], "Did you mean 'reach'"),
        (drawn, "reach", [30, -1], "cannot be -1"),
        (drawn / "real_videos", "reach", [30], "needs labelled clips"),
    ]:
        with pytest.raises(RunError, match=message):
            accident_lib.sweep("motion", data, parameter, values, tmp_path / "out")
    assert not list(tmp_path.glob("out/*/run.json"))


@pytest.mark.parametrize("budget, message", [({}, "needs a BUDGET"), ({"budget": 5}, "ran out before")])
def test_all_values_share_one_limit_and_those_that_it_cuts_short_say_so(budget, message, drawn, tmp_path):
    with scripted_server() as endpoint:
        # Each value costs about 1.80 dollars.
        options = SERVED | budget | {"endpoint": endpoint, "chain": ["stage3_point"], "price": "1300 0", "trial": False}
        accident_lib.sweep("vlm", drawn, "prompt", ["Where?", "Which place?", "Point."], tmp_path, **options)
    assert Bill(tmp_path / "bill.jsonl").totals["dollars"] <= 5
    last = (tmp_path / "sweep_prompt.md").read_text().splitlines()
    assert message in last[-1] and message not in last[-4]
