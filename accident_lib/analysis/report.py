"""An offline page of clip cards. The page holds data; its script draws cards only as they scroll into view."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader

from accident_lib import TYPES, metrics
from accident_lib.analysis import excerpts, reels
from accident_lib.analysis.cards import Card, ClipData, clip_data, moments_of
from accident_lib.analysis.compare import Comparison, Estimate, shared_clips
from accident_lib.analysis.runs import Run, find_all_labels, find_metadata, load_runs
from accident_lib.clips import Clip
from accident_lib.errors import ClipError
from accident_lib.files import REPORT, REPORT_FILES, write_text
from accident_lib.pipeline.events import count_in_words, events_of_run
from accident_lib.plots import STAGE_COLOURS
from accident_lib.predictions import held_out
from accident_lib.tables import ANSWER_COLUMNS, box_of, lone_crashes, scorable
from accident_lib.workers import for_each

REELS = "reels"  # a folder in REPORT_FILES
CLEAR_VIEW = 0.75  # seconds that an excerpt must show on either side of the true moment


def spans_of(card: Card, duration: float) -> list[tuple[float, float]]:
    """Around the card's moment, and around the true one unless that is already in clear view."""
    start, end = span = excerpts.span_around(card["answer"][0], duration)
    if "truth" not in card or start + CLEAR_VIEW <= card["truth"][0] <= end - CLEAR_VIEW:
        return [span]
    return list(dict.fromkeys([span, excerpts.span_around(card["truth"][0], duration)]))


def add_videos(data: ClipData, clip: Clip | None, folder: Path) -> None:
    if clip is None or not clip.digest:
        data["problem"] = clip.problem if clip and clip.problem else "no video"
        return
    data["digest"] = clip.digest[:24]  # the browser keeps a user's labels under it
    data["shape"] = round(clip.width / clip.height, 4)
    spans = [(card, span) for card in data["cards"] for span in spans_of(card, clip.duration)]
    try:
        files = excerpts.cut(clip, [span for _, span in spans], folder)
        for (card, span), file in zip(spans, files):
            card.setdefault("excerpts", []).append([f"{REPORT_FILES}/{file.name}", *span])
        data["reels"] = reels.cut(clip, moments_of(data), folder / REELS).name
    except ClipError as error:
        data["problem"] = str(error)


def remove_outdated_videos(shown: Collection[ClipData], folder: Path) -> None:
    names = [name for data in shown for card in data["cards"] for name, *_ in card.get("excerpts", [])]
    names += [data["reels"] for data in shown if "reels" in data]
    used = {Path(name).stem for name in names}
    for file in [*folder.glob("*"), *folder.glob(f"{REELS}/*")]:
        ours = re.fullmatch(r"([0-9a-f]{24})(-\d+)?\.(mp4|js)", file.name)
        if ours and ours[1] not in used:
            file.unlink()


def add_truth(
    shown: Mapping[str, ClipData], run: Run, labels: pd.DataFrame, metric: str
) -> tuple[dict[str, Estimate], list[str]]:
    """Returns the run's scores, and notes on what they leave out."""
    lone = lone_crashes(labels)
    others = labels[~labels.index.isin(lone.index) & labels.index.isin(list(shown))]
    for key, times in others["accident_time"].groupby(level=0):
        shown[str(key)]["crashes"] = sorted(times.dropna())
    notes = []
    if count := others.index.nunique():
        notes.append(f"Labelled clips with no crash or several have no T, S or C: {count:,} here.")
    if lone.empty or (count and not lone.index.isin(list(shown)).any()):
        return {}, notes
    if held_out(lone.index, [run.summary]).empty:
        return {}, [*notes, "Not scored: the run was calibrated on every labelled clip."]
    keys, left_out = shared_clips([run], lone)
    comparison = Comparison.of({run.name: run.table}, lone.loc[keys], metric)
    scores = comparison.per_clip[run.name][metrics.COMPONENTS].round(3).to_numpy().tolist()
    for (key, label), score in zip(comparison.labels.to_dict("index").items(), scores):
        truth = [label[name] for name in ANSWER_COLUMNS]
        shown[key]["crashes"] = truth[:1]
        shown[key]["cards"][0].update(truth=truth, true_box=box_of(label), scores=score)
    return comparison.estimates(run.name), notes + left_out


def write_page(
    runs: Sequence[Run],
    clips: Mapping[str, Clip],
    labels: pd.DataFrame | None,
    metadata: pd.DataFrame,
    folder: Path,
    metric: str = "benchmark",
    notes: Sequence[str] = (),
) -> Path:
    """The cards are the first run's. The other runs' answers stand below its stages'."""
    run, stages = runs[0], [*runs[0].stages, *runs[1:]]
    facts = metadata.reindex(run.table.index).to_dict("index")
    shown = {key: clip_data(key, path, run, stages, facts[key]) for key, path in run.table["path"].items()}
    scores, left_out = ({}, []) if labels is None else add_truth(shown, run, labels, metric)
    own_notes = [f"{each.name}: {note}" if len(runs) > 1 else note for each in runs for note in each.notes]
    for _ in for_each(lambda key: add_videos(shown[key], clips.get(key), folder / REPORT_FILES), list(shown), "report"):
        pass
    remove_outdated_videos(shown.values(), folder / REPORT_FILES)
    data = {
        "clips": list(shown.values()),
        "stages": [stage.name for stage in stages],
        "final": len(run.stages) - 1,
        "colours": STAGE_COLOURS,
        "types": TYPES,
        "reelFolder": f"{REPORT_FILES}/{REELS}",
        "shortClip": reels.SHORT_CLIP,
    }
    templates = Environment(loader=PackageLoader("accident_lib.analysis"), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = templates.get_template("report.html").render(
        run=run,
        data=data,
        cards=[card for each in shown.values() for card in each["cards"]],
        finding=count_in_words(events) if (events := events_of_run(run.answers, run.summary)) else "",
        notes=list(dict.fromkeys([*notes, *own_notes, *left_out])),
        scores=scores,
        has_labels=labels is not None,
        metric=metric,
    )
    write_text(folder / REPORT, page)
    return folder / REPORT


def write_report(folder: Path) -> Path:
    """The page of one run, in its own folder, with its dataset's labels. A smoke test is not scored."""
    runs = load_runs([folder])
    labels = None if runs[0].smoke_test else find_all_labels(runs)
    metadata = find_metadata(runs, scorable(labels))
    return write_page(runs, runs[0].clips, labels, metadata, folder)
