"""Edit something, run again, and get the new answer. These use Make and scripts alone, on a copy of the project."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from conftest import make
from footage import clock, images_of, recording, worked_example

from accident_lib.devtools.fake_server import scripted_server


def edit(workspace, old, new, files="accident_lib/**/*.py"):
    [file] = [file for file in workspace.glob(files) if old in file.read_text()]
    file.write_text(file.read_text().replace(old, new, 1))


def add_stage(workspace, name, *code):
    """A notebook whose code defines `recipe`."""
    cells = ['source = ""\nout = ""', "from accident_lib.stage import Stage", *code, "Stage(source, out).run(recipe)"]
    notebook = json.loads((workspace / "notebooks/23_type_rule.ipynb").read_text())
    empty = {"cell_type": "code", "execution_count": None, "outputs": []}
    notebook["cells"] = [
        empty | {"id": f"c{number}", "metadata": {"tags": [] if number else ["parameters"]}, "source": cell}
        for number, cell in enumerate(cells)
    ]
    (workspace / f"notebooks/{name}.ipynb").write_text(json.dumps(notebook))


@pytest.fixture
def submit(workspace, tmp_path):
    """Runs `make submission` on one clip. Returns what it printed, and the row."""
    clip = clock(tmp_path / "a.mp4", 8)

    def run(params, **variables):
        (tmp_path / "p.yaml").write_text(params)
        variables = {"DATA": clip, "PARAMS": tmp_path / "p.yaml", "OUT": tmp_path / "out"} | variables
        return make("submission", cwd=workspace, **variables), pd.read_csv(tmp_path / "out/submission.csv").iloc[0]

    return run


LIVE = """
import importlib, sys
from pathlib import Path
from accident_lib import video
from accident_lib.cache import cached
from accident_lib.workers import in_worker

def recipe(side):
    return video.fit((1000, 1000), side)[0]

if __name__ == "__main__":
    if sys.argv[1] == "edit":
        file = Path(video.__file__)
        original = file.read_text()
        print(cached(in_worker, recipe, 100))
        file.write_text(original.replace("longest / max(size))", "longest / max(size)) / 2"))
        importlib.reload(video)
        print(cached(in_worker, recipe, 100), cached(in_worker, recipe, 200))
        file.write_text(original)
    else:
        print(cached(in_worker, recipe, 100), cached(in_worker, recipe, 200))
"""


def test_b1_a_library_edit_under_a_live_process_shows_and_poisons_nothing(workspace):
    (workspace / "live.py").write_text(LIVE)
    runs = [subprocess.check_output([sys.executable, "live.py", mode], cwd=workspace) for mode in ("edit", "after")]
    assert [each.split() for each in runs] == [[b"100", b"50", b"100"], [b"100", b"200"]]


def test_b1_a_stage_does_not_start_on_code_that_was_edited_and_not_reloaded(workspace, tmp_path):
    script = f"""
import accident_lib, pathlib
clip = {str(clock(tmp_path / "a.mp4", 1))!r}
accident_lib.predict(clip)
file = pathlib.Path("accident_lib/motion/cues.py")
file.touch()
print(accident_lib.predict(clip).time > 0)
file.write_text(file.read_text().replace("BRISK = 35.0", "BRISK = 20.0"))
accident_lib.predict(clip)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=workspace, capture_output=True, text=True)
    assert done.stdout == "True\n" and "motion.cues changed after it was imported. Restart" in done.stderr


@pytest.mark.parametrize(
    ("place", "code"),
    [
        ("mine.py", "import mine\ndef kind(): return mine.KIND"),
        ("notebooks/mine.py", "def kind():\n    from mine import KIND\n    return KIND"),
        ("mine.py", "import importlib\nmine = importlib.import_module('mine')\ndef kind(): return mine.KIND"),
    ],
)
def test_b2_an_edit_to_the_users_own_module_runs_the_stage_again(workspace, submit, place, code):
    imports = "from accident_lib.cache import cached\nfrom accident_lib.workers import in_worker"
    add_stage(
        workspace, "25_own", imports, code, "def recipe(clip, before): return before.but(type=cached(in_worker, kind))"
    )
    for kind in ("single", "head-on"):
        (workspace / place).write_text(f"KIND = {kind!r}")
        assert submit("chain: [own]")[1]["type"] == kind
    assert "Nothing to do" in submit("chain: [own]")[0]


def test_b4_how_frames_are_drawn_and_sent_is_in_the_reply_key_and_comments_are_not(workspace, submit):
    bodies = []
    with scripted_server(recording(worked_example, bodies)) as endpoint:

        def requests():
            bodies.clear()
            submit("chain: [stage1_scan]", PRESET="vlm", ENDPOINT=endpoint)
            return len(bodies)

        assert requests() == 1
        edit(workspace, "def time_label(time: float) -> str:", "def time_label(time: float) -> str:  # a comment")
        assert requests() == 0
        for old, new in [
            ('f"t={time:.2f}s"', 'f"{time:.1f}"'),
            ("= cv2.FONT_HERSHEY_SIMPLEX", "= cv2.FONT_HERSHEY_PLAIN"),
            ('"role": "user"', '"role": "system"'),
        ]:
            edit(
                workspace, old, new, "accident_lib/**/*.py" if "role" not in old else "accident_lib/**/[os]*_backend.py"
            )
            assert requests() == 1, new


BACKEND = """
class Fixed:
    context_tokens = 0

    def __init__(self, model):
        pass

    def generate(self, parts, schema):
        return {"text": '{"point": [%d, 500]}', "tokens": [], "usage": {}}
"""


def test_b4_a_users_back_end_is_named_by_its_path_and_its_code_counts(workspace, submit):
    for x in (250, 750):
        (workspace / "mine.py").write_text(BACKEND % x)
        assert submit("chain: [stage3_point]\nbackend: mine.Fixed\nmodel: any")[1]["center_x"] == x / 1000


def test_b5_serve_options_are_in_the_reply_key_but_for_capacity(submit):
    bodies = []
    with scripted_server(recording(worked_example, bodies)) as endpoint:
        for options, requests in [("{}", 1), ("{max_num_seqs: 4}", 1), ("{quantization: awq}", 2)]:
            submit(f"chain: [stage3_point]\nserve: {options}", PRESET="vlm", ENDPOINT=endpoint)
            assert len(bodies) == requests


def test_b6_a_real_model_gets_every_frame_and_a_loss_of_frames_is_said(submit):
    bodies, params = [], "chain: [stage1_scan]\nmodel: Qwen/Qwen3-VL-8B-Instruct\nbackend: server"
    with scripted_server(recording(worked_example, bodies)) as endpoint:
        printed, _ = submit(params, ENDPOINT=endpoint)
        assert len(images_of(bodies[-1])) == 32 and "did not fit" not in printed
        printed, _ = submit(f"{params}\ncontext_tokens: 1000", ENDPOINT=endpoint)
        assert f"{32 - len(images_of(bodies[-1]))} of 32 were dropped" in printed


def test_b6_the_context_is_the_servers_and_is_remembered(submit, tmp_path):
    bodies, params = [], "chain: [stage1_scan]\nmodel: small\nbackend: server"
    with scripted_server(recording(worked_example, bodies), ["small"], context=2000) as endpoint:
        submit(params, ENDPOINT=endpoint)
    assert 10 < len(images_of(bodies[0])) < 25
    assert submit(params + "\nexample: a.mp4")[1]["accident_time"] == 5


@pytest.mark.parametrize("name", ["25_mine", "41_mine"])
def test_b7_a_guess_is_no_second_opinion_whatever_its_stage_is_called(workspace, submit, name):
    add_stage(workspace, name, "def recipe(clip, before): return before.but(status='no usable time')")
    add_stage(workspace, "26_found", "def recipe(clip, before): return before.but(time=7.0)")
    params = "max_fallback_share: 1\nchain: [found, ensemble]\nfirst_weight: 0.5\nsecond: {chain: [%s]}"
    assert submit(params % "mine")[1]["accident_time"] == 7
    add_stage(workspace, "27_early", "def recipe(clip, before): return before.but(time=1.0)")
    assert submit(params % "early, mine")[1]["accident_time"] == 4


def test_b8_no_key_of_a_trace_can_erase_the_evidence(workspace, submit):
    trace = dict.fromkeys(["answer", "path", "status", "evidence", "guessed", "problems", "trace"], "yes")
    add_stage(
        workspace, "25_asks", f"def recipe(clip, before): return before.but(evidence={{'x': 0.9}}, trace={trace})"
    )
    check = f"assert Stage(source, out).before['a.mp4'].trace == {trace}"
    add_stage(workspace, "26_reads", check, "def recipe(clip, before): return before.but(x=before.evidence['x'])")
    assert submit("chain: [asks, reads]")[1]["center_x"] == 0.9


def test_b10_a_passing_decoder_crash_in_the_first_stage_is_tried_again(workspace, submit, tmp_path):
    flag = tmp_path / "crash"
    flag.touch()
    clock(tmp_path / "clips/a.mp4", 8)
    clock(tmp_path / "clips/b.mp4", 2)
    crash = f"import os; os.path.exists({str(flag)!r}) and file.endswith('a.mp4') and os._exit(1)"
    edit(workspace, "    if not file_stamp or", f"    {crash}\n    if not file_stamp or")
    params = "chain: [type_rule]\nmax_fallback_share: 1"
    assert "the decoder crashed" in submit(params, DATA=tmp_path / "clips")[0]
    flag.unlink()
    assert submit(params, DATA=tmp_path / "clips")[1]["accident_time"] == 2.8


def test_b10_stage_1_keeps_the_earlier_evidence(submit, tmp_path):
    with scripted_server(worked_example) as endpoint:
        submit("chain: [motion, stage1_scan]", PRESET="vlm", ENDPOINT=endpoint)
    line = json.loads((tmp_path / "out/submission.trace.jsonl").read_text())
    assert {"candidates", "confidence", "opinions"} <= line["evidence"].keys()


def test_an_edit_during_a_run_reaches_the_next_stage(workspace, submit):
    (workspace / "mine.py").write_text("KIND = 'single'")
    editing = "import mine, pathlib\npathlib.Path('mine.py').write_text('KIND = \"head-on\"')"
    add_stage(workspace, "25_first", "def recipe(clip, before): return before")
    edit(workspace, "run(recipe)", "run(recipe)\\n" + json.dumps(editing)[1:-1], "notebooks/25_first.ipynb")
    add_stage(
        workspace, "26_next", "import mine\n%time x = 1", "def recipe(clip, before): return before.but(type=mine.KIND)"
    )
    assert submit("chain: [first, next]")[1]["type"] == "head-on"


def test_a_damaged_or_overwritten_stage_runs_again(submit, tmp_path):
    submit("chain: [type_rule]")
    (tmp_path / "out/23_type_rule/predictions.summary.json").write_text("")
    printed, row = submit("chain: [type_rule]")
    assert "23_type_rule: " in printed and "00_data: " not in printed and row["accident_time"] == 2.8


def test_a_default_saved_in_a_notebook_is_reported(workspace, submit):
    assert "as it shipped" not in submit("chain: [motion]")[0]
    edit(workspace, "reach = 40.0", "reach = 30.0", "notebooks/11_motion.ipynb")
    assert "not the preset as it shipped: in 11_motion.ipynb, reach changed" in submit("chain: [motion]")[0]
