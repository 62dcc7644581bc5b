"""The Make targets that look at finished runs: `analysis`, `figures` and `report`."""

import shutil
from pathlib import Path
from typing import Any

from accident_lib import settings
from accident_lib.analysis.export import print_figures
from accident_lib.analysis.report import write_page
from accident_lib.analysis.runs import find_all_labels, find_metadata, finished_runs, load_runs, on_same_clips
from accident_lib.cli.invocation import Invocation
from accident_lib.clips import Clip, load_clip
from accident_lib.dataset import SYNTHETIC_TABLES, Dataset, find_dataset
from accident_lib.errors import RunError
from accident_lib.pipeline.notebooks import notebooks
from accident_lib.pipeline.presets import resolve
from accident_lib.pipeline.run_folder import locked
from accident_lib.predictions import table_in
from accident_lib.tables import join_key, scorable
from accident_lib.workers import for_each

MOST_NEIGHBOURS = 6  # an ablation leaves more runs than a figure has room for


def named_runs(given: Invocation) -> list[Path]:
    """RUNS or PRED, or else the run of PRESET. A folder of runs stands for them all."""
    places = given.paths("RUNS") or given.paths("PRED")
    preset = given.text("PRESET")
    if not places and preset:
        places = [settings.resolve(f"outputs/{preset}")]
    inside = {place: [] if table_in(place).exists() else sorted(finished_runs(place)) for place in places}
    return [run for place in places for run in inside[place] or [place]]


def newest_run() -> Path:
    """A smoke test only if there is nothing else."""
    if not (found := finished_runs()):
        raise RunError("outputs/ holds no finished run. Run `make demo`, or give RUNS: a run's folder or a CSV file.")
    return next((run.file.parent for run in load_runs(found) if not run.smoke_test), found[0])


def given_dataset(given: Invocation) -> Dataset | None:
    data = given.text("DATA")
    return find_dataset(data, given.text("SPLIT")) if data else None


def clips_in(dataset: Dataset, keys: set[str], frame_rate: float) -> dict[str, Clip]:
    entries = [entry for entry in dataset.entries() if join_key(entry[0]) in keys]
    measured = for_each(
        lambda entry: load_clip(dataset.file(entry[0]), *entry, frame_rate=frame_rate), entries, "clips"
    )
    return {join_key(clip.path): clip for _, clip in measured}


def table_files(given: Invocation, dataset: Dataset | None) -> dict[str, str]:
    """LABELS and METADATA, or else those of DATA. An empty one leaves it to the runs' own dataset."""
    return {
        "labels": str(given.text("LABELS") or (dataset and dataset.labels_file()) or ""),
        "metadata": str(given.text("METADATA") or (dataset and dataset.table) or ""),
    }


def report(given: Invocation) -> None:
    """Beside a run of ours; someone else's file gets outputs/report, and its videos from DATA."""
    runs = load_runs(named_runs(given) or [newest_run()], given.words("NAMES"))
    dataset = given_dataset(given)
    files = table_files(given, dataset)
    labels = find_all_labels(runs, files["labels"])
    metadata = find_metadata(runs, scorable(labels), files["metadata"])
    frame_rate = runs[0].listing.get("frame_rate", 0.0)
    clips = clips_in(dataset, set(runs[0].table.index), frame_rate) if dataset else runs[0].clips
    out = runs[0].file.parent if runs[0].home and not given.text("OUT") else given.out("report")
    notes = [] if dataset else runs[0].moved_notes(has_labels=labels is not None)
    for note in notes:
        print(f"Note: {note}")
    print(f"Report: {write_page(runs, clips, labels, metadata, out, given.metric, notes)}")


def study(given: Invocation, notebook: str, out: Path, parameters: dict[str, Any]) -> None:
    """Run a notebook with Make's variables, and the user's overrides over its own defaults."""
    variables = {
        "labels": given.text("LABELS"),
        "metric": given.text("METRIC"),
        "names": given.words("NAMES"),
    } | parameters
    layers = [*given.overrides(), {name: value for name, value in variables.items() if value}]
    own = resolve(notebook, [{notebook: layer} for layer in layers])
    with locked(out):
        given.executor.execute(notebooks()[notebook], out, own | {"runs": parameters["runs"], "out": str(out)})
    (out / ".lock").unlink(missing_ok=True)
    print_figures(out)


def analysis(given: Invocation) -> None:
    """With no RUNS: the newest run, and its neighbours on the same clips."""
    places = named_runs(given)
    if not places:
        newest = newest_run()
        runs = load_runs([newest, *(folder for folder in finished_runs() if folder.parent == newest.parent)])
        places = [run.file.parent for run in on_same_clips(runs, runs[0])[:MOST_NEIGHBOURS]]
    parameters = {"runs": [str(run.file) for run in load_runs(places)], **table_files(given, given_dataset(given))}
    study(given, "analysis", given.out("analysis"), parameters)


def synthetic_labels(given: Invocation) -> str:
    """SYNTHETIC, or else the synthetic split of DATA or of a download in data/."""
    if named := given.text("SYNTHETIC"):
        return named
    data = given.text("DATA")
    if data and not settings.resolve(data).exists():
        raise RunError(f"DATA {settings.resolve(data)} does not exist. Name a dataset, or give SYNTHETIC.")
    places = (
        [settings.resolve(data)] if data else [settings.resolve("data"), *sorted(settings.resolve("data").glob("*"))]
    )
    files = [place / name for place in places for name in [*SYNTHETIC_TABLES, "synthetic_labels.csv"]]
    files += [place for place in places if data and place.suffix.lower() == ".csv"]
    return str(next(filter(Path.is_file, files), ""))


def figures(given: Invocation) -> None:
    """With no RUNS: every finished run in outputs/."""
    runs = load_runs(named_runs(given) or finished_runs())
    out = given.out("figures")
    study(given, "figures", out, {"runs": [str(run.file) for run in runs], "synthetic": synthetic_labels(given)})
    # The README's picture only ever shows the demo's drawn clips.
    drawn, picture = out / "demo_result.jpg", settings.resolve("docs/result.jpg")
    if drawn.exists() and picture.exists() and not given.text("OUT"):
        shutil.copyfile(drawn, picture)
