"""The Make targets that look at finished runs: `analysis`, `figures` and `report`."""

import shutil
from pathlib import Path
from typing import Any

from accident_lib import settings
from accident_lib.chain import locked
from accident_lib.clips import Clip, load_clip
from accident_lib.dataset import SYNTHETIC_TABLES, Dataset, find_dataset
from accident_lib.errors import RunError
from accident_lib.execute import execute
from accident_lib.exhibits import print_exhibits
from accident_lib.predictions import table_in
from accident_lib.presets import notebooks, read_layer, resolve
from accident_lib.report import write_page
from accident_lib.runs import find_labels, find_metadata, finished_runs, load_runs, on_same_clips
from accident_lib.tables import join_key
from accident_lib.workers import for_each

MOST_NEIGHBOURS = 6  # an ablation leaves more runs than a figure has room for


def named_runs() -> list[Path]:
    """RUNS or PRED, or else the run of PRESET. A folder of runs stands for them all."""
    places, preset = settings.paths("RUNS") or settings.paths("PRED"), settings.variable("PRESET")
    if not places and preset:
        places = [settings.resolve(f"outputs/{preset}")]
    inside = {place: [] if table_in(place).exists() else sorted(finished_runs(place)) for place in places}
    return [run for place in places for run in inside[place] or [place]]


def newest_run() -> Path:
    """A wiring check only if there is nothing else."""
    if not (found := finished_runs()):
        raise RunError("outputs/ holds no finished run. Run `make demo`, or give RUNS: a run's folder or a CSV file.")
    return next((run.file.parent for run in load_runs(found) if not run.wiring_check), found[0])


def given_dataset() -> Dataset | None:
    data = settings.variable("DATA")
    return find_dataset(data, settings.variable("SPLIT")) if data else None


def clips_in(dataset: Dataset, keys: set[str]) -> dict[str, Clip]:
    entries = [entry for entry in dataset.entries() if join_key(entry[0]) in keys]
    measured = for_each(lambda entry: load_clip(dataset.file(entry[0]), *entry), entries, "clips")
    return {join_key(clip.path): clip for _, clip in measured}


def write_report(run: Path) -> None:
    runs = load_runs([run])
    labels = find_labels(runs)
    print(f"Report: {write_page(runs, runs[0].clips, labels, find_metadata(runs, labels), run)}")


def report() -> None:
    """Beside a run of ours; someone else's file gets outputs/report, and its videos from DATA."""
    runs, dataset = load_runs(named_runs() or [newest_run()]), given_dataset()
    labels = find_labels(runs, settings.variable("LABELS") or (dataset and dataset.labels_file()) or "")
    metadata = find_metadata(runs, labels, settings.variable("METADATA") or (dataset and dataset.table) or "")
    clips = clips_in(dataset, set(runs[0].table.index)) if dataset else runs[0].clips
    out = runs[0].file.parent if runs[0].home and not settings.variable("OUT") else settings.out_folder("report")
    print(f"Report: {write_page(runs, clips, labels, metadata, out, settings.variable('METRIC', 'benchmark'))}")


def study(notebook: str, out: Path, parameters: dict[str, Any]) -> None:
    """Run a notebook with Make's variables, and PARAMS over its own defaults."""
    file = settings.variable("PARAMS")
    overrides = read_layer(settings.resolve(file)) if file else {}
    given = {"labels": settings.variable("LABELS"), "metric": settings.variable("METRIC")} | parameters
    own = resolve(notebook, [{notebook: overrides}, {name: value for name, value in given.items() if value}])
    with locked(out):
        execute(notebooks()[notebook], out, own | {"runs": parameters["runs"], "out": str(out)})
    (out / ".lock").unlink(missing_ok=True)
    print_exhibits(out)


def analysis() -> None:
    """With no RUNS: the newest run, and its neighbours on the same clips."""
    places, dataset = named_runs(), given_dataset()
    if not places:
        newest = newest_run()
        runs = load_runs([newest, *(folder for folder in finished_runs() if folder.parent == newest.parent)])
        places = sorted(run.file.parent for run in on_same_clips(runs, runs[0])[:MOST_NEIGHBOURS])
    parameters = {
        "runs": [str(run.file) for run in load_runs(places)],
        "labels": str(settings.variable("LABELS") or (dataset and dataset.labels_file()) or ""),
        "metadata": str(settings.variable("METADATA") or (dataset and dataset.table) or ""),
    }
    study("analysis", settings.out_folder("analysis"), parameters)


def synthetic_labels() -> str:
    """SYNTHETIC, or else the synthetic split of DATA or of a download in data/."""
    if named := settings.variable("SYNTHETIC"):
        return named
    data = settings.variable("DATA")
    if data and not settings.resolve(data).exists():
        raise RunError(f"DATA {settings.resolve(data)} does not exist. Name a dataset, or give SYNTHETIC.")
    places = (
        [settings.resolve(data)] if data else [settings.resolve("data"), *sorted(settings.resolve("data").glob("*"))]
    )
    files = [place / name for place in places for name in [*SYNTHETIC_TABLES, "synthetic_labels.csv"]]
    files += [place for place in places if data and place.suffix.lower() == ".csv"]
    return str(next(filter(Path.is_file, files), ""))


def figures() -> None:
    """With no RUNS: every finished run in outputs/."""
    runs, out = load_runs(named_runs() or finished_runs()), settings.out_folder("figures")
    study("figures", out, {"runs": [str(run.file) for run in runs], "synthetic": synthetic_labels()})
    # The README's picture only ever shows the demo's drawn clips.
    drawn, picture = out / "demo_result.jpg", settings.resolve("docs/result.jpg")
    if drawn.exists() and picture.exists() and not settings.variable("OUT"):
        shutil.copyfile(drawn, picture)
