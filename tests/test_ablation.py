from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import make
from test_analysis import finished, labelled

from accident_lib.analysis.paper_tables import published_tables
from accident_lib.analysis.runs import load_runs
from accident_lib.analysis.table_formats import HINT
from accident_lib.cli import run_target
from accident_lib.cli.ablation import USUAL, WINNERS_SWEEPS, Tables, jobs_named, layers_by_job
from accident_lib.devtools.fake_server import scripted_server
from accident_lib.errors import RunError
from accident_lib.pipeline import vllm_server
from accident_lib.pipeline.jobs import by_model
from accident_lib.pipeline.presets import plan


def settings_of(preset):
    steps = plan(preset, [], Path())[1:-1]
    return {
        (step.name, name): value for step in steps for name, value in step.parameters.items() if "source" not in name
    }


def test_one_server_compares_focus_with_vlm_and_a_row_that_cannot_run_stops_nothing(
    drawn, tmp_path, monkeypatch, capsys
):
    started = []

    @contextmanager
    def one_gpu(step, log):
        started.append(step.parameters["model"])
        if "235B" in started[-1]:
            raise RunError("vLLM did not start.")
        with scripted_server(models=started[-1:]) as endpoint:
            yield {"ENDPOINT": endpoint}

    monkeypatch.setattr(vllm_server, "require_machine", lambda _: None)
    monkeypatch.setattr(vllm_server, "vllm_server", one_gpu)
    for name, value in {"DATA": drawn, "LIMIT": 1, "OUT": tmp_path, "PRESET": "235b vlm focus"}.items():
        monkeypatch.setenv(name, str(value))

    run_target("ablation", [])

    assert sorted(started) == ["Qwen/Qwen3-VL-235B-A22B-Instruct", "Qwen/Qwen3-VL-32B-Instruct-FP8"]
    methods = pd.read_csv(tmp_path / "methods.csv", index_col="System")
    focus, vlm = methods.loc["focus"], methods.loc["vlm"]
    assert focus["Δ from vlm"] == pytest.approx(float(focus["Measured"]) - float(vlm["Measured"]))
    assert (
        focus["Δ from vlm low"] <= focus["Δ from vlm high"]
        and 0 < focus["Visual tokens a clip"] != vlm["Visual tokens a clip"]
    )
    row = pd.read_csv(tmp_path / "table1.csv", index_col="System").loc["235B, three stages"]
    assert row["Measured"] == "not run" and row[HINT].startswith("vLLM did not start. Run: make ablation DATA=")
    assert row[HINT].endswith("PRESET=235b") and "LIMIT=1" in row[HINT] and row[HINT] in capsys.readouterr().out

    monkeypatch.setenv("PRESET", "vlm focus")
    run_target("ablation", [])
    assert len(started) == 2, "finished rows need no server"
    monkeypatch.setenv("PRESET", "512px_32b")
    run_target("ablation", [])
    assert started[2:] == ["Qwen/Qwen3-VL-32B-Instruct-FP8"] and (tmp_path / "512px_32b/submission.csv").exists()
    assert pd.read_csv(tmp_path / "methods.csv", index_col="System")["Measured"]["focus"] == focus["Measured"]


def test_an_endpoint_without_the_model_is_named_as_the_cause(drawn, tmp_path):
    with scripted_server(models=["other"]) as endpoint:
        printed = make("ablation", True, DATA=drawn, LIMIT=1, PRESET="512px_4b", ENDPOINT=endpoint, OUT=tmp_path)
    assert "No row could be run" in printed
    assert "serves other, not Qwen/Qwen3-VL-4B" in pd.read_csv(tmp_path / "table3.csv")[HINT][0]


def test_a_sweep_is_measured_against_its_default(tmp_path):
    data, jobs = labelled(tmp_path), jobs_named(["alpha"], [])
    folders = [
        finished(tmp_path / job.name, job.preset, data, late=job.change.get("alpha", 0.35), **job.change)
        for job in jobs[:-1]
    ]
    Tables(jobs, tmp_path, "data").write_sweeps(
        {run.name: run for run in load_runs(folders)}, {"alpha_1": "No GPU."}, []
    )
    table = pd.read_csv(tmp_path / "sweep_alpha.csv", index_col="alpha")
    assert list(table.index) == ["0", "0.35 (default)", "0.7", "1"]
    assert np.sign(table["Δ from default"]).fillna(0).tolist() == [1, 0, -1, 0]
    assert table[HINT].fillna("").tolist() == ["", "", "", "No GPU. Run: make ablation DATA=data PRESET=alpha"]
    assert (tmp_path / "sweep_alpha.pdf").exists()


def test_each_row_of_table_2_changes_only_what_it_names():
    rows = [settings_of(row.preset) for row in published_tables()["table2"].rows]
    added = [{step for step, _ in after} - {step for step, _ in before} for before, after in zip(rows, rows[1:])]
    changed = [{key[1] for key in before if before[key] != after[key]} for before, after in zip(rows, rows[1:])]
    assert added[:5] == [{"22_stage3_point"}, set(), {"23_type_rule"}, {"21_stage2_time"}, set()]
    assert "30_ensemble" in added[5] and added[6] == {"31_bbox_snap"}
    assert changed == [set(), {"scene_hint"}, set(), set(), {"fps", "longest_side"}, set(), set()]


def test_every_row_and_sweep_plans_and_rows_of_a_model_are_neighbours():
    jobs = jobs_named([*USUAL.split(), "negatives"], [])
    groups = [[job.name for job in group] for group in by_model(jobs, layers_by_job(jobs, [{}]))]
    assert len(groups) == 11 and groups[0] == ["baseline", "motion"] and groups[1][:2] == ["vlm", "focus"]
    assert "delta_snap_0.1" in groups[1] and groups[-1][:2] == ["ensemble", "winner"]
    assert {name for job in jobs for name in job.change} == {sweep.parameter for sweep in WINNERS_SWEEPS}


def test_an_override_reaches_the_rows_that_have_it_and_one_that_reaches_none_is_named(capsys):
    jobs = jobs_named(["baseline", "vlm"], [])
    layers = layers_by_job(jobs, [{"alpha": 0.5, "limit": 3}])
    assert (layers["baseline"][0], layers["vlm"][0]) == ({"limit": 3}, {"alpha": 0.5, "limit": 3})
    assert layers_by_job(jobs[:1], [{"model": "other"}])["baseline"][0] == {}
    assert "`model` has no effect" in capsys.readouterr().out
    with pytest.raises(RunError, match="Did you mean 'alpha'"):
        layers_by_job(jobs, [{"alpa": 0.5}])
    with pytest.raises(RunError, match="Did you mean 'table2'"):
        jobs_named(["tabel2"], [])
