"""The researcher's loop: notebooks that are run by hand, and JupyterLab itself."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
from conftest import make_command
from footage import clock, parts_of, run_cells, save, stage_of, worked_example
from test_report import browser  # noqa: F401

from accident_lib.analysis.review import review
from accident_lib.analysis.runs import latest_work, load_runs
from accident_lib.devtools.fake_server import scripted_server
from accident_lib.errors import RunError
from accident_lib.pipeline import notebooks
from accident_lib.pipeline.presets import SET_BY_CHAIN, plan
from accident_lib.pipeline.shipped import edit_notes
from accident_lib.pipeline.vllm_server import free_port


def labelled_clips(folder, count):
    """Every fourth crash is at 5 s, where `worked_example` puts them all, and the others at 2 s."""
    for number in range(count):
        clock(folder / f"videos/{number}.mp4", 8 + number / 10, size=(96, 54))
    rows = [[f"videos/{number}.mp4", 2.0 if number % 4 else 5.0, 0.6, 0.4, "t-bone"] for number in range(count)]
    pd.DataFrame(rows, columns=["path", "accident_time", "center_x", "center_y", "type"]).to_csv(folder / "labels.csv")
    return folder


def script(body):
    """The word "earliest" in Stage 1's prompt moves its answer to 2 s."""
    if stage_of(body) == 1 and "earliest" in parts_of(body)[0]["text"]:
        return worked_example(body).replace("5.0", "2.0")
    return worked_example(body)


@pytest.fixture
def named(workspace, monkeypatch):
    """A workspace whose 00_data names four clips and a model, and has not been run."""
    monkeypatch.chdir(workspace / "notebooks")
    labelled_clips(workspace / "mine", 4)
    save(workspace / "notebooks/00_data.ipynb", '"outputs/demo/clips"', '"mine"')
    save(workspace / "notebooks/00_data.ipynb", 'model = ""', 'model = "scripted"')
    with scripted_server(script, models=["scripted"]) as endpoint:
        monkeypatch.setenv("ENDPOINT", endpoint)
        yield workspace


def test_a_notebook_runs_the_earlier_ones_on_the_named_clips_and_follows_their_changes(named, capsys):
    stage = run_cells("stage3_point")["stage"]
    assert re.findall(r"Running (\d\d)", capsys.readouterr().out) == ["21", "20", "00"]
    assert [answer.values for answer in stage.after.values()] == [[5.525, 0.25, 0.75, "t-bone"]] * 4
    assert not stage.smoke_test and "first run" in str(review(stage))

    run_cells("stage1_scan", prompt="The earliest contact?")  # an edit that is not saved
    stage = run_cells("stage3_point")["stage"]
    assert re.findall(r"Running (\d\d)", capsys.readouterr().out) == ["21"]
    assert "+ The earliest contact?" in str(review(stage)) and "3 got better" in str(review(stage))

    save(named / "notebooks/00_data.ipynb", "limit = 0", "limit = 2")
    assert len(run_cells("stage3_point")["stage"].after) == 2
    assert run_cells("submission")["stage"].source.parent.name == "22_stage3_point"


def test_what_is_saved_for_jupyter_does_not_narrow_a_submission(named):
    save(named / "notebooks/00_data.ipynb", "limit = 0", "limit = 2")
    steps = plan("demo/vlm", [{"data": "mine"}], named / "out")
    assert steps[0].parameters["limit"] == 0 and "SmolVLM2" in steps[1].parameters["model"]
    assert edit_notes("demo/vlm", steps) == []


def test_running_all_cells_twice_keeps_the_comparison(named):
    run_cells("stage1_scan")
    texts = [str(review(run_cells("stage1_scan", prompt="earliest", fps=2)["stage"])) for _ in range(2)]
    assert "same as a moment ago" in texts[1] and texts[0].split("\n\n")[1:] == texts[1].split("\n\n")[1:]
    assert "20_stage1_scan, fps: 4.0 → 2" in texts[0]
    assert re.search(r"T +\+0\.494 .*3 got better.*1 got worse:\n  T -0.99 .* videos/0.mp4", texts[0], re.DOTALL)


def test_without_labels_or_with_faulty_ones_the_changes_are_still_counted(named):
    run_cells("data", data="mine/videos")
    run_cells("stage1_scan", model="scripted")
    text = str(review(run_cells("stage1_scan", model="scripted", prompt="earliest")["stage"]))
    assert "4 changed their time, 0 their point" in text and "Not scored: the clips have no labels" in text
    run_cells("data", labels="absent.csv")
    assert re.search("Not scored: .*absent.csv", str(review(run_cells("stage1_scan")["stage"])))


def test_adding_labels_or_clips_keeps_the_comparison(named):
    run_cells("data", data="mine/videos", model="scripted", limit=3)
    for prompt in ("When?", "earliest"):
        run_cells("stage1_scan", prompt=prompt)
    labels = pd.read_csv(named / "mine/labels.csv")
    labels.assign(path=labels["path"].str[7:]).to_csv(named / "own.csv")
    run_cells("data", data="mine/videos", model="scripted", labels="own.csv")
    text = str(review(run_cells("stage1_scan", prompt="earliest")["stage"]))
    assert "'When?' → 'earliest'" in text and "paired on 3 clips" in text


def test_a_stage_that_ran_by_itself_is_not_the_one_that_ran_last(named):
    run_cells("data", max_fallback_share=1.0)  # motion finds nothing in these clips
    run_cells("stage1_scan")
    for _ in range(2):
        stage = run_cells("ensemble")["stage"]
        assert [table.parent.name for table in stage.inputs] == ["20_stage1_scan", "11_motion"]


def test_a_saved_edit_of_code_a_new_model_and_an_old_releases_folder_are_caught_up_with(named, monkeypatch):
    assert run_cells("stage2_time")["stage"].before["videos/0.mp4"].time == 5
    save(named / "notebooks/20_stage1_scan.ipynb", "before.but(time=time,", "before.but(time=time - 1,")
    assert run_cells("stage2_time")["stage"].before["videos/0.mp4"].time == 4

    save(named / "notebooks/00_data.ipynb", 'model = "scripted"', 'model = ""')
    monkeypatch.setenv("ACCIDENT_MODEL", "other")
    with pytest.raises(RunError, match="serves scripted, not other"):
        run_cells("stage2_time")

    summary = named / "outputs/scratch/00_data/predictions.summary.json"
    old = {
        key: value for key, value in json.loads(summary.read_text()).items() if key not in ("as_saved", "parameters")
    }
    summary.write_text(json.dumps(old))
    assert run_cells("motion")["stage"].named_model == "other"


def test_a_second_source_that_is_a_file_stays_that_file(named):
    run_cells("stage1_scan")
    run_cells("ensemble", second_source="mine/labels.csv", first_weight=0.5)
    run_cells("data")
    assert run_cells("submission")["stage"].before["videos/1.mp4"].time == 3.5


def test_a_table_is_not_read_with_the_clips_of_a_later_listing(named):
    stage = run_cells("stage1_scan")["stage"]
    assert load_runs([latest_work()])[0].file.parent == stage.out
    run_cells("data", limit=2)
    with pytest.raises(RunError, match="other clips"):
        load_runs([stage.out])


def test_a_copy_of_a_notebook_does_not_write_to_the_originals_folder(named, monkeypatch):
    copy = shutil.copy(named / "notebooks/23_type_rule.ipynb", named / "notebooks/25_mine.ipynb")
    run_cells("stage1_scan")
    monkeypatch.setenv("JPY_SESSION_NAME", str(copy))
    assert run_cells("mine")["stage"].out.name == "25_mine"


def test_a_last_stage_says_what_to_run_first(named):
    with pytest.raises(RunError, match="No earlier stage has been run"):
        run_cells("submission")


def test_every_parameter_of_a_stage_is_recorded():
    for stage, notebook in notebooks.notebooks().items():
        variables = notebooks.defaults(notebook)
        if stage not in ("analysis", "figures"):
            names = variables.keys() - SET_BY_CHAIN - {"example"}
            notebooks.run_tagged(notebook, "checks", variables)
            assert variables["parameters"].now().keys() == names, stage


@pytest.fixture
def lab(workspace, tmp_path):
    """The address of `make lab` in an untouched copy of the project."""
    port = free_port()
    settings = {"port": port, "ip": "127.0.0.1", "allow_root": True}
    (tmp_path / "jupyter/labconfig").mkdir(parents=True)
    offline = {"news_url": None, "check_for_updates_class": "jupyterlab.NeverCheckForUpdate", "open_browser": False}
    config = {"ServerApp": settings, "LabApp": offline | {"extension_manager": "readonly"}}
    (tmp_path / "jupyter/jupyter_lab_config.json").write_text(json.dumps(config))
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / "jupyter") for name in ("CONFIG", "DATA", "RUNTIME")}
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | folders | {"JUPYTER_TOKEN": "test", "PYTHONPATH": str(workspace), "PATH": path}
    with scripted_server(script, models=["scripted"]) as endpoint:
        command = make_command("lab", ENDPOINT=endpoint)
        server = subprocess.Popen(
            command, cwd=workspace, env=variables, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        try:
            assert any("is running at" in line for line in server.stderr)
            yield f"http://127.0.0.1:{port}/lab/tree/{{}}?token=test"
        finally:
            os.killpg(server.pid, signal.SIGTERM)
            server.communicate()


def test_in_jupyterlab_three_edited_lines_and_run_all_show_a_prompts_paired_effect(browser, lab, workspace):  # noqa: F811
    labelled_clips(workspace / "mine", 20)
    page = browser.new_page(viewport={"width": 1400, "height": 1600})
    page.set_default_timeout(60_000)
    notebook = page.locator(".jp-NotebookPanel").last  # whichever was opened last

    def rewrite(start, line):
        notebook.locator(".cm-line", has_text=re.compile(f"^{start}")).first.click(position={"x": 2, "y": 5})
        for key in ("Home", "Shift+End"):
            page.keyboard.press(key)
        page.keyboard.insert_text(line)

    def run_all(expected):
        page.get_by_text(re.compile(r"\| Idle$")).wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        output = notebook.locator(".jp-OutputArea-output", has_text=expected)
        output.wait_for(state="attached")
        return output.text_content()

    page.goto(lab.format("00_data.ipynb"))
    rewrite("data = ", 'data = "mine"')
    rewrite("model = ", 'model = "scripted"')
    with page.expect_response(lambda response: response.request.method == "PUT" and "00_data" in response.url):
        page.keyboard.press("Control+s")

    page.locator(".jp-DirListing-item", has_text="20_stage1_scan").dblclick()
    notebook.get_by_role("heading", name="Stage 1").wait_for()
    assert "20 labelled clips" in run_all("This is its first run")
    notebook.locator(".jp-WindowedPanel-outer").evaluate("panel => panel.scrollTo(0, 0)")
    rewrite("Each frame shows", "Give the earliest contact.")
    text = run_all("Against its last run")
    assert "+ Give the earliest contact." in text and "paired on 20 clips: better" in text
    assert "15 got better" in text and "5 got worse" in text
    page.close()
