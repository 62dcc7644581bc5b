"""The Make targets that look at finished runs: `analysis`, `figures` and `report`."""

from pathlib import Path

from accident_lib import settings
from accident_lib.clips import Clip, load_clip
from accident_lib.dataset import Dataset, find_dataset
from accident_lib.errors import RunError
from accident_lib.report import write_page
from accident_lib.runs import find_labels, find_metadata, finished_runs, load_runs
from accident_lib.tables import join_key
from accident_lib.workers import for_each


def named_runs() -> list[Path]:
    """RUNS or PRED, or else the run of PRESET."""
    preset = settings.variable("PRESET")
    return (
        settings.paths("RUNS") or settings.paths("PRED") or ([settings.resolve(f"outputs/{preset}")] if preset else [])
    )


def newest_run() -> Path:
    if not (found := finished_runs()):
        raise RunError("outputs/ holds no finished run. Run `make demo`, or give RUNS: a run's folder or a CSV file.")
    return found[0]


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
