"""An offline page of clip cards. The page holds data; its script draws cards only as they scroll into view."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from accident_lib import metrics
from accident_lib.analysis import excerpts
from accident_lib.analysis.compare import Comparison, box_of, shared_clips
from accident_lib.analysis.runs import Run, find_labels, find_metadata, load_runs
from accident_lib.clips import Clip
from accident_lib.errors import ClipError
from accident_lib.files import REPORT, REPORT_FILES, write_text
from accident_lib.plots import COLOURS, GREEN
from accident_lib.predictions import held_out
from accident_lib.tables import ANSWER_COLUMNS
from accident_lib.workers import for_each

FACTS = {"scene_layout": "Layout", "weather": "Weather", "day_time": "Light", "quality": "Quality"}
MOST_REPLIES, REPLY_LETTERS, MOST_CANDIDATES = 6, 300, 8  # the trace has the rest

Card = dict[str, Any]


def card_of(key: str, run: Run, stages: Sequence[Run], facts: Mapping[str, Any]) -> Card:
    answer, said = run.answers[key], [stage.answers.get(key) for stage in stages]
    candidates = answer.evidence.get("candidates", [])[:MOST_CANDIDATES]
    replies = [
        [stage.name, exchange["reply"][:REPLY_LETTERS]]
        for stage, each in zip(stages, said)
        for exchange in (each.trace.get("exchanges", []) if each else [])[-MOST_REPLIES:]
    ]
    return {
        "answer": answer.values,
        "status": answer.status,
        "fell_back": answer.fell_back,
        "stages": [each and each.values for each in said],
        "candidates": [[round(each["time"], 2), round(each.get("probability", 0), 3)] for each in candidates],
        "confidence": answer.evidence.get("confidence"),
        "replies": replies,
        "duration": facts["duration"] if facts["duration"] > 0 else None,
        "facts": {
            title: facts[name].replace("_", " ").lower() for name, title in FACTS.items() if pd.notna(facts[name])
        },
    }


def excerpts_of(card: Card, clip: Clip | None, folder: Path) -> Card:
    """Of the answer's moment, and of the true one if that is elsewhere."""
    if clip is None or not clip.digest:
        return {"excerpts": [], "problem": clip.problem if clip and clip.problem else "no video"}
    spans = [excerpts.span_around(card["answer"][0], clip.duration)]
    if "truth" in card and not spans[0][0] <= card["truth"][0] <= spans[0][1]:
        spans.append(excerpts.span_around(card["truth"][0], clip.duration))
    try:
        files = excerpts.cut(clip, spans, folder)
    except ClipError as error:
        return {"excerpts": [], "problem": str(error)}
    listed = [[f"{REPORT_FILES}/{file.name}", *span] for file, span in zip(files, spans)]
    return {"excerpts": listed, "shape": round(clip.width / clip.height, 4)}


def add_excerpts(cards: Mapping[str, Card], clips: Mapping[str, Clip], folder: Path) -> None:
    for key, found in for_each(lambda key: excerpts_of(cards[key], clips.get(key), folder), list(cards), "report"):
        cards[key].update(found)
    used = {Path(name).name for card in cards.values() for name, *_ in card["excerpts"]}
    for file in folder.glob("*.mp4"):
        if re.fullmatch(r"[0-9a-f]{24}", file.stem) and file.name not in used:
            file.unlink()


def add_truth(cards: Mapping[str, Card], labels: pd.DataFrame, scores: pd.DataFrame) -> None:
    for (key, label), score in zip(labels.to_dict("index").items(), scores[metrics.COMPONENTS].round(3).to_numpy()):
        cards[key].update(truth=[label[name] for name in ANSWER_COLUMNS], box=box_of(label), scores=score.tolist())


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
    cards = {key: {"path": path, **card_of(key, run, stages, facts[key])} for key, path in run.table["path"].items()}
    notes = [*notes, *(note for each in runs for note in each.notes)]
    scores = {}
    if labels is not None and held_out(labels.index, [run.summary]).empty:
        notes.append("Not scored: the run was calibrated on every labelled clip.")
    elif labels is not None:
        keys, left_out = shared_clips([run], labels)
        comparison = Comparison.of({run.name: run.table}, labels.loc[keys], metric)
        add_truth(cards, comparison.labels, comparison.per_clip[run.name])
        notes += left_out
        scores = comparison.estimates(run.name)
    add_excerpts(cards, clips, folder / REPORT_FILES)
    data = {
        "cards": list(cards.values()),
        "stages": [stage.name for stage in stages],
        "final": len(run.stages) - 1,
        "colours": [colour for colour in COLOURS if colour != GREEN],  # green is the truth's
    }
    templates = Environment(loader=PackageLoader("accident_lib.analysis"), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    labelled = sum("truth" in card for card in cards.values())
    page = templates.get_template("report.html").render(
        run=run, data=data, notes=list(dict.fromkeys(notes)), scores=scores, labelled=labelled, metric=metric
    )
    write_text(folder / REPORT, page)
    return folder / REPORT


def write_report(folder: Path) -> Path:
    """The page of one run, in its own folder, with its dataset's labels. A smoke test is not scored."""
    runs = load_runs([folder])
    labels = None if runs[0].smoke_test else find_labels(runs)
    return write_page(runs, runs[0].clips, labels, find_metadata(runs, labels), folder)
