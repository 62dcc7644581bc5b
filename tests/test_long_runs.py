"""Interruptions, and the processes that we start."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from conftest import REPO, make, make_command
from footage import clock, competition, recording, run_stages, save, worked_example

import accident_lib
from accident_lib.devtools.fake_server import scripted_server
from accident_lib.errors import RunError
from accident_lib.files import write_text
from accident_lib.runtime.processes import Child


def survivors(processes):
    deadline = time.monotonic() + 30
    while (
        alive := [each for each in processes if each.is_running() and each.status() != "zombie"]
    ) and time.monotonic() < deadline:
        time.sleep(0.1)
    return alive


def test_interrupted_runs_lose_nothing_and_leave_nothing(tmp_path):
    """Each interruption comes while the server stalls, after it has answered one more request."""
    data, answered, allowance = competition(tmp_path / "data", ["highway"] * 4, 8), Counter(), [0]
    stalled, over = threading.Event(), threading.Event()

    def script(body):
        if allowance[0] == 0:
            stalled.set()
            over.wait()
            return 0, ""
        allowance[0] -= 1
        answered[json.dumps(body)] += 1
        return worked_example(body)

    (tmp_path / "p.yaml").write_text("chain: [stage1_scan]")
    with scripted_server(script) as endpoint:
        variables = {
            "PRESET": "vlm",
            "DATA": data,
            "OUT": tmp_path / "out",
            "ENDPOINT": endpoint,
            "CONCURRENCY": 1,
            "PARAMS": tmp_path / "p.yaml",
        }
        for send, sign in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL)):
            allowance[0], _ = 1, stalled.clear()
            run = psutil.Popen(make_command("submission", **variables), cwd=REPO, start_new_session=True)
            assert stalled.wait(120)
            assert "Another run is writing" in make("submission", fails=True, **variables)
            family = [run, *run.children(recursive=True)]
            send(run.pid, sign)
            assert run.wait(60) and not survivors(family)
            assert not list((tmp_path / "out").glob("*submission.csv")) and not list(
                (tmp_path / "out").glob("20_*/*.csv")
            )
        over.set()
        allowance[0] = 99
        make("submission", **variables)
    assert list(answered.values()) == [1] * 4
    assert (tmp_path / "out/submission.csv").read_text().count(",5.0,0.6,0.4,t-bone\n") == 4


def test_two_runs_share_a_cache(tmp_path):
    data, bodies = competition(tmp_path / "data", ["highway"] * 6, 8), []
    (tmp_path / "p.yaml").write_text("chain: [stage1_scan]")
    with scripted_server(recording(worked_example, bodies)) as endpoint:
        variables = {"PRESET": "vlm", "DATA": data, "ENDPOINT": endpoint, "PARAMS": tmp_path / "p.yaml"}
        runs = [
            subprocess.Popen(make_command("submission", OUT=tmp_path / name, **variables), cwd=REPO) for name in "ab"
        ]
        assert [run.wait() for run in runs] == [0, 0]
        asked = len(bodies)
        make("submission", OUT=tmp_path / "c", **variables)
        assert len(bodies) == asked
        make("submission", OUT=tmp_path / "d", CACHE=tmp_path / "another", **variables)
        assert len(bodies) == asked + 6
    assert (tmp_path / "a/submission.csv").read_text() == (tmp_path / "b/submission.csv").read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_leaves_the_old_file_whole(tmp_path):
    file = tmp_path / "submission.csv"
    write_text(file, "old")
    (tmp_path / f".submission.csv.{os.getpid()}-{threading.get_native_id()}.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space"):
        write_text(file, "new")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("submission.csv", "old")]


STAND_IN = """#!{python}
import os, sys, threading
from accident_lib.devtools.fake_server import default_reply, scripted_server
assert os.environ["VLLM_NO_USAGE_STATS"] == "1"
with open({log!r}, "a") as log:
    print(os.getpid(), sys.argv[2], file=log)
script = (lambda body: "no idea") if sys.argv[2] == "bad" else default_reply
with scripted_server(script, [sys.argv[2]], os.environ["VLLM_API_KEY"], int(sys.argv[sys.argv.index("--port") + 1])):
    threading.Event().wait()
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A function that installs a stand-in for nvidia-smi or vllm."""
    programs = tmp_path / "vllm/bin"
    programs.mkdir(parents=True)

    def install(name, text):
        (programs / name).write_text(text)
        (programs / name).chmod(0o755)

    monkeypatch.setenv("VLLM_VENV", str(programs.parent))
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    return install


def gpus(count, gib=96, driver="580.65.06"):
    return f"#!/bin/sh\nseq -f '%g, GPU-a, {gib * 1024}, {driver}, 9.0' 0 {count - 1}"


@pytest.mark.parametrize(
    ("preset", "listing", "variables", "message"),
    [
        ("vlm", "#!/bin/sh\nexit 9", {}, "no GPU and no ENDPOINT"),
        ("vlm", gpus(1), {"CUDA_VISIBLE_DEVICES": ""}, "no GPU and no ENDPOINT"),
        ("winner", gpus(8), {"CUDA_VISIBLE_DEVICES": "0,1"}, "set to use 8 GPUs, and this machine has 2"),
        ("vlm", gpus(1, driver="550.1"), {}, "driver 580 or later, not 550"),
        ("vlm", gpus(1, 48), {}, "about 61 GiB on a GPU, and this one has 48"),
        ("focus", gpus(1, 40), {}, "about 41 GiB"),
        ("ablation/10fps", gpus(1, 80), {}, "about 81 GiB"),
        ("winner", gpus(8), {}, "downloads need about 480 GiB"),
    ],
)
def test_a_machine_that_cannot_serve_is_refused_before_any_work(
    machine, preset, listing, variables, message, tmp_path, monkeypatch
):
    machine("nvidia-smi", listing)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100 * 2**30))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(RunError, match=message):
        accident_lib.run(preset, competition(tmp_path / "data", ["highway"], 1), tmp_path / "out")
    assert not (tmp_path / "out/00_data").exists() and not (tmp_path / "vllm/bin/python").exists()


def test_make_starts_a_server_for_each_model_and_stops_it_before_the_detector(machine, tmp_path):
    machine("nvidia-smi", gpus(8))
    log = tmp_path / "started"
    (tmp_path / "p.yaml").write_text(
        "{chain: [stage1_scan, ensemble], model: first, second: {chain: [stage1_scan], model: bad}}"
    )
    data = competition(tmp_path / "data", ["highway"], 2)
    variables = {"PRESET": "winner", "DATA": data, "OUT": tmp_path / "out", "PARAMS": tmp_path / "p.yaml"}

    machine("vllm", "#!/bin/sh\necho '(Engine) ValueError: the real cause'; seq 20; echo 'RuntimeError: See above'")
    assert "did not start: ValueError: the real cause" in make("submission", fails=True, **variables)

    machine("vllm", STAND_IN.format(python=sys.executable, log=str(log)))
    assert "second_20_stage1_scan failed: 1 of 1 clips fell back" in make("submission", fails=True, **variables)
    started = [line.split() for line in log.read_text().splitlines()]
    assert [model for _, model in started] == ["first", "bad"]
    assert not any(psutil.pid_exists(int(pid)) for pid, _ in started)

    (tmp_path / "p.yaml").write_text(
        "{chain: [stage1_scan, bbox_snap], model: third, detector: detr, detector_side: 64}"
    )
    run = psutil.Popen(make_command("submission", window_frames=0, **variables), cwd=REPO)
    while not (tmp_path / "out/31_bbox_snap/parameters.yaml").exists():
        assert run.poll() is None
        time.sleep(0.05)
    pid, model = log.read_text().split()[-2:]
    assert model == "third" and not psutil.pid_exists(int(pid))
    run.kill()


RAY_RUN = """
import os, pathlib, sys, threading, psutil, ray
from footage import run_stages, save

def kill_a_busy_worker():
    while not killed:
        for child in psutil.Process().children(recursive=True):
            try:
                busy = child.cmdline()[0].startswith("ray::") and ".mp4" in str(child.open_files())
            except (psutil.Error, IndexError):
                continue
            if busy:
                child.kill()
                killed.append(child.pid)
                break

killed = []
os.environ["RAY_ADDRESS"] = ray.init(num_cpus=2, include_dashboard=False).address_info["address"]
threading.Thread(target=kill_a_busy_worker, daemon=True).start()
run_stages(sys.argv[1], pathlib.Path(sys.argv[2]), ["motion"])
assert killed
"""


def test_ray_gives_the_same_predictions_when_a_worker_is_killed(drawn, tmp_path):
    run_stages(drawn, tmp_path / "local", ["motion"])
    own = {"CACHE": str(tmp_path / "other"), "PYTHONPATH": str(REPO / "tests"), "RAY_USAGE_STATS_ENABLED": "0"}
    subprocess.run(
        [sys.executable, "-c", RAY_RUN, drawn, tmp_path / "ray"],
        cwd=REPO,
        env=os.environ | own,
        check=True,
        timeout=300,
    )
    assert (tmp_path / "ray/motion/predictions.csv").read_text() == (
        tmp_path / "local/motion/predictions.csv"
    ).read_text()


def test_a_child_that_grows_is_kept():
    def grow():
        sys.kept = b"x" * 400_000_000
        time.sleep(1.1)  # loky looks once a second

    child = Child()
    try:
        first = child.submit(os.getpid).result()
        child.submit(grow).result()
        assert child.submit(os.getpid).result(60) == first
    finally:
        child.kill()


def test_a_killed_run_on_one_long_recording_keeps_its_finished_stretches(workspace, tmp_path, monkeypatch):
    log = tmp_path / "tracked.txt"
    monkeypatch.setenv("LOG", str(log))  # a file that the code named would be a part of its cache key
    opened = "open(__import__('os').environ['LOG'], 'a')"
    noted = f"    replays = []; print(getattr(clip, 'first_index', 'example'), file={opened}, flush=True)"
    save(workspace / "notebooks/11_motion.ipynb", "    replays = []", noted)
    variables = {"DATA": clock(tmp_path / "long.mp4", 720, 2, (96, 54)), "WORKERS": 1}
    run = subprocess.Popen(make_command("submission", **variables), cwd=workspace, start_new_session=True)
    while run.poll() is None and len(log.read_text().split() if log.exists() else []) < 4:
        time.sleep(0.01)
    os.killpg(run.pid, signal.SIGKILL)
    assert run.wait() == -signal.SIGKILL
    _, *started = log.read_text().split()
    log.unlink()
    make("submission", cwd=workspace, **variables)
    resumed = log.read_text().split()
    assert len({*started, *resumed}) == 4 and not set(started[:2]).intersection(resumed)
