"""The Make targets that run a chain, score it or remove it."""

import threading
from pathlib import Path

import pandas as pd

from accident_lib import serving, settings
from accident_lib.chain import dataset_of, remove_run, run_chain
from accident_lib.errors import RunError
from accident_lib.predictions import read_summary, table_in
from accident_lib.presets import Layer, plan, read_layer
from accident_lib.summaries import print_summary, write_score
from accident_lib.tables import read_answers

DEMO_PRESETS = {"baseline": "baseline", "motion": "motion", "winner": "demo/winner", "focus": "demo/focus"}


def user_layers() -> list[Layer]:
    """PARAMS, and over it the variables that stand for parameters."""
    params = settings.variable("PARAMS")
    files = {
        name.lower(): str(settings.resolve(text)) for name in ("DATA", "CALIBRATE") if (text := settings.variable(name))
    }
    given = {"split": settings.variable("SPLIT"), "limit": settings.count("LIMIT", 0), **files}
    return [
        read_layer(settings.resolve(params)) if params else {},
        {name: value for name, value in given.items() if value},
    ]


def layers_with_data() -> list[Layer]:
    layers = user_layers()
    if not any("data" in layer for layer in layers):
        raise RunError("DATA is needed: a dataset, a folder of videos or one video. `make demo` needs none.")
    return layers


def labels_of(parameters: dict[str, object]) -> pd.DataFrame | None:
    """For the clips of a data step, if its dataset has any. Faulty labels cost the score, not the predictions."""
    dataset = dataset_of(parameters)
    try:
        file = dataset.labels_file()
        return read_answers(file).loc[dataset.rows.index] if file else None
    except RunError as error:
        print(f"Not scored: {error}")
        return None


def run_preset(preset: str, layers: list[Layer], out: Path) -> None:
    steps, stale = run_chain(preset, layers, out)
    if not stale:
        print("Nothing to do: every stage is up to date.")
    print_summary(steps, out, labels_of(steps[0].parameters))


def submission() -> None:
    preset = settings.variable("PRESET", "motion")
    run_preset(preset, layers_with_data(), settings.out_folder(preset))


def demo() -> None:
    from accident_lib.scenes import draw_demo
    from accident_lib.studies import write_report

    out = settings.out_folder("demo")
    if not (out / "clips/metadata-real.csv").exists():
        draw_demo(out / "clips")
    for name, preset in DEMO_PRESETS.items():
        print(f"\n== {name} ==", flush=True)
        run_preset(preset, [{"data": str(out / "clips"), "limit": settings.count("LIMIT", 0)}], out / name)
    print()
    write_report(out / "motion")


def score() -> None:
    out = settings.out_folder(settings.variable("PRESET", "score"))
    (out / "score.json").unlink(missing_ok=True)  # an old score must not pass for this one
    file = table_in(settings.resolve(settings.required("PRED", "a predictions file or a run's folder")))
    labels = read_answers(settings.resolve(settings.required("LABELS", "a CSV file of labels")))
    write_score(file, labels, out, settings.variable("METRIC", "benchmark"))
    for note in read_summary(file).get("notes", []):
        print(f"Note: {note}")
    print(f"Saved as {out / 'score.json'}")


def decide() -> None:
    settings.required("PRED", "one or more predictions files")
    runs = [str(table_in(place)) for place in settings.paths("PRED")]
    metadata = settings.resolve(settings.required("METADATA", "the table that lists the clips"))
    run_preset("decide", [*user_layers(), {"data": str(metadata), "runs": runs}], settings.out_folder("decide"))


def serve() -> None:
    preset = settings.variable("PRESET", "vlm")
    out = settings.out_folder(preset)
    served = serving.served(plan(preset, user_layers()[:1], out))
    if not served:
        raise RunError(f"The preset '{preset}' uses no server. Try PRESET=vlm or PRESET=focus.")
    with serving.vllm_server(served[0], out / "vllm.log", private=False) as environment:
        print(f"Serving until Ctrl-C. In another terminal: make lab ENDPOINT={environment['ENDPOINT']}", flush=True)
        threading.Event().wait()


def clean() -> None:
    """Only folders with our `run.json` count as runs, and only the files that a run writes go."""
    top = settings.out_folder(settings.variable("PRESET"))
    runs = sorted((file.parent for file in top.rglob("run.json") if file.with_name("chain.mk").exists()), reverse=True)
    for run in runs:
        remove_run(run)
    print(f"Removed {len(runs)} runs from {top}. The cache and all other files stay.")
