"""`accident predict`: answers in the terminal, from any folder. Unless asked to save, it writes only the cache."""

import argparse
import json
import sys
from pathlib import Path

from accident_lib import settings
from accident_lib.cli.invocation import model_overrides, split_assignments
from accident_lib.errors import RunError
from accident_lib.pipeline.api import predict_all, split_keywords
from accident_lib.pipeline.events import list_in_words
from accident_lib.pipeline.overrides import from_assignments, read_overrides
from accident_lib.pipeline.prediction import Prediction, in_words


def as_json(prediction: Prediction) -> str:
    fields = {name: getattr(prediction, name) for name in ("time", "x", "y", "type", "confidence", "is_guess")}
    events = None if prediction.events is None else [event._asdict() for event in prediction.events]
    file = prediction.clip.file or prediction.clip.path
    return json.dumps({"file": file, **fields, "events": events, "status": prediction.answer.status})


def predict(arguments: argparse.Namespace) -> None:
    """One bad file costs no other its answer, but the exit status tells."""
    parameters, machine = split_keywords(from_assignments(split_assignments(arguments.set)))
    from_file = read_overrides(settings.resolve(arguments.params)) if arguments.params else {}
    with settings.overridden(machine | {"ACCIDENT_PROGRESS": "terminal" if sys.stderr.isatty() else "off"}):
        layers = [
            {"max_fallback_share": 1.0},
            from_file,
            parameters,
            model_overrides(arguments.model),
            {"data": arguments.paths},
        ]
        predictions = predict_all(arguments.preset, layers)
    for each in predictions:
        print(as_json(each) if arguments.json else f"{each.clip.path}: {in_words(each.answer, each.events)}")
    events = {each.clip.path: each.events for each in predictions if each.events is not None}
    if len(events) > 1:
        print(list_in_words(events), file=sys.stderr)
    for each in predictions if arguments.save else []:
        if each.events != [] and not each.is_guess:
            print(f"Saved {each.save(Path(arguments.save, f'{each.clip.path}.events.mp4'))}", file=sys.stderr)
    for note in predictions[0].notes:
        print(f"Note: {note}", file=sys.stderr)
    if failed := [each for each in predictions if each.answer.fell_back]:
        first = f"{failed[0].clip.path} ({failed[0].answer.status})"
        raise RunError(f"{len(failed)} of {len(predictions)} clips fell back, such as {first}.")
