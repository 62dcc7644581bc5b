"""A stage notebook's last cell: its score, and what has changed since its own last run. Only here are labels read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import ndiff
from typing import Any

import pandas as pd

from accident_lib import history, metrics
from accident_lib.analysis.compare import FEW_CLIPS, Comparison
from accident_lib.analysis.runs import Run, find_labels
from accident_lib.errors import RunError
from accident_lib.files import PREDICTIONS
from accident_lib.predictions import Answer, held_out, to_table
from accident_lib.stage import Stage
from accident_lib.tables import ANSWER_COLUMNS

LISTED = 8  # clips of each kind
NOW, LAST = "this run", "its last run"


@dataclass(frozen=True, repr=False)
class Review:
    """Paragraphs of lines, which a notebook shows as plain text."""

    blocks: list[list[str]]

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(block) for block in self.blocks)


def changed_parameters(old: Mapping[str, dict], new: Mapping[str, dict]) -> Iterator[str]:
    """Both hold each stage's parameters, by the name of its folder. Of a long text, only the changed lines are given.

    >>> print(*changed_parameters({"a": {"n": 1, "p": "x\\ny"}}, {"a": {"n": 2, "p": "x\\nz"}}), sep="\\n")
    a, n: 1 → 2
    a, p:
        - y
        + z
    """
    if list(old) != list(new):
        yield f"the chain was {' → '.join(old)}"
    for stage, values in new.items():
        for name, value in values.items():
            was = old.get(stage, {}).get(name, value)
            if was == value:
                continue
            if isinstance(was, str) and isinstance(value, str) and "\n" in was + value:
                lines = ndiff(was.splitlines(), value.splitlines())
                yield "\n    ".join([f"{stage}, {name}:", *(line for line in lines if line[0] in "+-")])
            else:
                yield f"{stage}, {name}: {was!r} → {value!r}"


def scorable_labels(run: Run, summaries: list[dict[str, Any]]) -> pd.DataFrame:
    """Raises a RunError that says why there is nothing to score."""
    if run.smoke_test:
        raise RunError("this is a smoke test. It needs a real model.")
    labels = find_labels([run])
    if labels is None:
        raise RunError("the clips have no labels. In Jupyter, `labels` in 00_data names a file of them.")
    keys = held_out(labels.index, summaries)
    if keys.empty:
        raise RunError("no labelled clip is both in this run and outside its calibration.")
    return labels.loc[keys]


def moved_clips(scored: Comparison, name: str, reference: str, paths: pd.Series) -> list[str]:
    """The clips that got better and worse, by the mean of their T, S and C."""
    changes = scored.changes(name, reference)
    lines = []
    for word, moved in (("better", changes[changes["Change"] > 0][::-1]), ("worse", changes[changes["Change"] < 0])):
        lines.append(f"{len(moved):,} got {word}{':' if len(moved) else '.'}")
        for key, row in moved.head(LISTED).iterrows():
            parts = "  ".join(f"{part} {row[part]:+z.2f}" for part in metrics.COMPONENTS)
            lines.append(f"  {parts}  {paths[key]}")
        if len(moved) > LISTED:
            lines.append(f"  and {len(moved) - LISTED:,} more")
    return lines


def paired_effect(tables: Mapping[str, pd.DataFrame], reference: str, labels: pd.DataFrame) -> list[str]:
    shared = labels[labels.index.isin(tables[reference].index)]
    if shared.empty:
        return [f"No labelled clip was also in {reference}."]
    scored = Comparison.of({name: tables[name] for name in (NOW, reference)}, shared, "benchmark")
    difference = scored.difference(NOW, reference)
    lines = [f"Against {reference}, paired on {len(shared):,} clips: {difference['Score'].verdict}."]
    lines += [f"  {part:5} {estimate}" for part, estimate in difference.items()]
    return lines + moved_clips(scored, NOW, reference, tables[NOW]["path"])


def changed_answers(now: pd.DataFrame, last: pd.DataFrame) -> str:
    shared = now.index.intersection(last.index)
    differs = now.loc[shared, ANSWER_COLUMNS] != last.loc[shared, ANSWER_COLUMNS]
    points = differs["center_x"] | differs["center_y"]
    return (
        f"Of {len(shared):,} clips in both runs, {differs['accident_time'].sum():,} changed their time, "
        f"{points.sum():,} their point and {differs['type'].sum():,} their type."
    )


def review(stage: Stage) -> Review:
    """Compare a stage that has run with its own last run, or with the stage before it if this is its first."""
    run = Run(stage.out.name, stage.out / PREDICTIONS)
    *past, present = history.past_runs(stage.out)
    last = past[0] if past else None
    earlier = "the fallback answers" if stage.source.parent == stage.clips_file.parent else stage.source.parent.name
    tables = {earlier: to_table(stage.before), NOW: to_table(stage.after)}
    blocks = [[f"{len(stage.after):,} clips, through {' → '.join(run.summary['parameters'])}"]]
    if unanswered := len(present["to_retry"]):
        blocks[0].append(f"{unanswered:,} of them were not asked or met an error, and keep an earlier answer.")
    if last and present["is_repeat"]:
        blocks[0].append("The answers are the same as a moment ago, so its last run is still the one before that.")
    if last:
        tables[LAST] = to_table({path: Answer(*values) for path, values in last["answers"].items()})
        changed = [f"  {line}" for line in changed_parameters(last["parameters"], run.summary["parameters"])]
        title = "Changed since its last run:" if changed else "No parameter has changed, but the answers have."
        blocks.append([title, *changed, changed_answers(tables[NOW], tables[LAST])])
    else:
        blocks.append(["This is its first run. Change something and run it again, to see the effect here."])
    try:
        labels = scorable_labels(run, [run.summary, last or {}])
    except RunError as error:  # faulty labels cost the score, not the run
        return Review([*blocks, [f"Not scored: {error}"]])

    rows = {metrics.CONSTANT_GUESS: metrics.best_constant(labels, "benchmark")} if len(labels) > 1 else {}
    rows |= {name: tables[name] for name in (earlier, NOW)}
    scores = pd.DataFrame({name: metrics.score(table, labels) for name, table in rows.items()}).T.drop(columns="clips")
    blocks.append([f"Time (T), place (S) and type (C) on {len(labels):,} labelled clips:", scores.round(3).to_string()])
    blocks.append(paired_effect(tables, LAST if last and not last["smoke_test"] else earlier, labels))
    if len(labels) < FEW_CLIPS:
        blocks.append([f"With fewer than {FEW_CLIPS} clips, the 95% intervals understate the noise."])
    return Review(blocks)
