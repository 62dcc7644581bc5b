"""`make bench`: each command's time and memory through Make, from an empty cache.

Speed is a ratio measured in one run. A preset's cost is its wall time for each extra clip over the time that threaded
FFmpeg takes just to decode that clip. Model servers answer at once, so this is the cost of our side alone.
"""

import itertools
import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import av
import numpy as np
import pandas as pd
import psutil
import yaml

from accident_lib import settings
from accident_lib.cli.invocation import VARIABLES
from accident_lib.clips import measure as measure_file
from accident_lib.dataset import Dataset
from accident_lib.devtools.fake_server import scripted_server
from accident_lib.errors import RunError
from accident_lib.files import stamp, write_text
from accident_lib.pipeline.api import predict
from accident_lib.pipeline.overrides import Overrides
from accident_lib.pipeline.presets import plan
from accident_lib.predictions import COLUMNS
from accident_lib.synthetic.scenes import draw_demo
from accident_lib.video import scan, write_video

# name: size, seconds, clips
WORKLOADS = {"240p, 3 s": ((426, 240), 3, 200), "4K, 3 s": ((3840, 2160), 3, 12), "240p, 10 min": ((426, 240), 600, 4)}
DECODING_SECONDS, MOST_CLIPS = 12, 300  # of the user's clips, copied until start-up is small beside them
MOST_PREDICTIONS = 12
LIGHT_SNAP = {"detector": "detr", "detector_side": 320, "window_frames": 0}  # detection is a GPU's work


def decoding_seconds(files: list[Path]) -> list[float]:
    """The best of three, for each file."""

    def once(file: Path) -> float:
        started = time.perf_counter()
        with av.open(str(file)) as container:
            container.streams.video[0].cctx.thread_type = "AUTO"
            for _ in container.decode(video=0):
                pass
        return time.perf_counter() - started

    return [min(once(file) for _ in range(3)) for file in files]


def timed(target: str, checkout: Path | None = None, **variables: object) -> tuple[float, float]:
    """Wall seconds, and the peak megabytes of all processes together."""
    set_here = {*VARIABLES, "ENDPOINT"}
    machine = {
        name: value for name, value in os.environ.items() if not name.startswith("MAKE") and name not in set_here
    }
    command = ["make", target, f"PYTHON={sys.executable}", *(f"{name}={value}" for name, value in variables.items())]
    started, peak, ended = time.perf_counter(), [0], threading.Event()
    process = psutil.Popen(
        command, cwd=checkout or settings.project_root(), env=machine, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )

    def watch() -> None:
        while not ended.wait(0.25):
            with suppress(psutil.NoSuchProcess):
                peak.append(sum(child.memory_info().rss for child in process.children(recursive=True)))

    threading.Thread(target=watch, daemon=True).start()
    output = process.communicate()[0]
    ended.set()
    if process.returncode:
        raise RunError(f"`make {target}` failed:\n{output.decode()[-1000:]}")
    return time.perf_counter() - started, max(peak) / 1e6


def copies(files: list[Path], folder: Path) -> Path:
    """Each copy ends in an MP4 padding box of its own, so that none is answered from the cache."""
    folder.mkdir()
    for number, file in enumerate(files):
        with shutil.copyfile(file, folder / f"{number:04}{file.suffix}").open("ab") as stream:
            stream.write(b"\0\0\0\x10free" + number.to_bytes(8))
    return folder


def workloads(work: Path, dataset: Dataset | None) -> Iterator[tuple[str, list[Path], int]]:
    """Name, clips, and how many times over to run them (0: enough to be measurable)."""
    if dataset:
        yield dataset.root.name, [dataset.file(path) for path in dataset.rows["path"]], 0
        return
    draw_demo(work / "drawn")
    scene = scan(str(min((work / "drawn").rglob("*.mp4"))))
    for number, (name, (size, seconds, count)) in enumerate(WORKLOADS.items()):
        frames = itertools.chain.from_iterable(scene.frames() for _ in itertools.count())
        images = (frame.rgb(size) for frame in itertools.islice(frames, seconds * 15))
        write_video(str(work / f"{number}.mp4"), images, 15, preset="veryfast")
        yield name, [work / f"{number}.mp4"], count


def time_predict(preset: str, clips: Path, overrides: Overrides, endpoint: str) -> dict[str, float]:
    """A call after the first, against the time in which its stages' recipes are at work."""
    from accident_lib import stage

    at_work: list[float] = []
    whole: list[float] = []
    own: list[float] = []

    def timing(function: Callable[..., Any]) -> Callable[..., Any]:
        def timed_call(*args: Any) -> Any:
            started = time.perf_counter()
            result = function(*args)
            at_work.append(time.perf_counter() - started)
            return result

        return timed_call

    with patch.object(stage.Stage, "attempt", timing(stage.Stage.attempt)):
        for file in sorted(clips.iterdir())[:MOST_PREDICTIONS]:
            at_work.clear()
            timing(measure_file)(str(file), stamp(file), 0.0)
            started = time.perf_counter()
            predict(file, preset, endpoint=endpoint, cache=clips.with_name(f"{preset}-predict-cache"), **overrides)
            whole.append(time.perf_counter() - started)
            own.append(sum(at_work))
    return {"predict s": float(np.mean(whole[1:])), "predict / method": sum(whole[1:]) / sum(own[1:])}


def time_preset(
    preset: str, one: Path, many: Path, decoding: float, endpoint: str, overrides: Overrides, against: Path | None
) -> dict[str, float]:
    """`many` holds the clip of `one`, and more that take `decoding` seconds to decode."""
    work = many.parent / preset
    extra = len(list(many.iterdir())) - 1
    if any("detector" in step.parameters for step in plan(preset, [], Path())):
        overrides = LIGHT_SNAP | overrides
    write_text(work / "params.yaml", yaml.safe_dump(overrides))

    def run(data: Path, name: str, checkout: Path | None = None) -> tuple[float, float]:
        places = {"DATA": data, "OUT": work / name, "CACHE": work / f"{name}-cache", "PARAMS": work / "params.yaml"}
        return timed("submission", checkout, PRESET=preset, ENDPOINT=endpoint, **places)

    run(one, "warm-up")  # downloads weights, compiles Python files and fills the disk cache
    first, first_memory = run(one, "one")
    figures = {"clips": extra + 1, "one clip s": first, "no change s": run(one, "one")[0]}
    if against:
        run(one, "other-warm-up", against)
        figures["one clip / other"] = first / run(one, "other", against)[0]
    whole, memory = run(many, "many")
    figures |= {"s per extra clip": (whole - first) / extra, "decodes": (whole - first) / decoding}
    figures |= time_predict(preset, many, overrides, endpoint)
    return figures | {"one clip MB": first_memory, "all MB": memory}


def time_studies(run: Path) -> Iterator[tuple[str, dict[str, float]]]:
    """The commands that read a finished run, whose own answers stand in for labels."""
    table, labels = pd.read_csv(run / "submission.csv"), run.with_name(f"{run.name}-labels.csv")
    table[COLUMNS].assign(duration=table["accident_time"].max() + 1).to_csv(labels, index=False)
    files = {
        "PRED": run,
        "RUNS": run,
        "LABELS": labels,
        "METADATA": labels,
        "CACHE": run.with_name(f"{run.name}-cache"),
    }
    for target in ("score", "decide", "analysis", "figures", "report"):
        seconds, memory = timed(target, OUT=run.with_name(f"{run.name}-{target}"), **files)
        yield (
            target,
            {"one clip s": seconds, "one clip MB": memory}
            if len(table) == 1
            else {"clips": len(table), "all s": seconds, "all MB": memory},
        )


def measure(
    presets: list[str], dataset: Dataset | None, overrides: Overrides, with_studies: bool, against: Path | None
) -> pd.DataFrame:
    """A row for each input and command. `against` is another checkout, whose time for one clip is compared."""
    rows: dict[tuple[str, str], dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as temporary, scripted_server() as endpoint:
        for number, (name, files, count) in enumerate(workloads(Path(temporary), dataset)):
            seconds, work = decoding_seconds(files), Path(temporary, str(number))
            count = count or max(1, min(math.ceil(DECODING_SECONDS / sum(seconds)), MOST_CLIPS // len(files)))
            cheapest = files[seconds.index(min(seconds))]  # the one that notebooks illustrate, in both runs
            work.mkdir()
            one, many = copies([cheapest], work / "one"), copies([cheapest, *files * count], work / "many")
            print(
                f"{name}: FFmpeg decodes a clip in {sum(seconds) / len(files):.3f} s on {settings.cores()} cores",
                flush=True,
            )
            for preset in presets:
                rows[name, preset] = time_preset(preset, one, many, sum(seconds) * count, endpoint, overrides, against)
                print(f"  {preset}: {rows[name, preset]['decodes']:.2f} decodes a clip", flush=True)
            if with_studies:
                for target, figures in itertools.chain(
                    *(time_studies(work / "motion" / run) for run in ("one", "many"))
                ):
                    rows.setdefault((name, target), {}).update(figures)
    return pd.DataFrame.from_dict(rows, orient="index").loc[list(rows)].rename_axis(["input", "command"]).round(3)
