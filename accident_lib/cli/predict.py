"""`accident predict`: answers in the terminal, from any folder. It writes nothing but the cache."""

import argparse
import json
import sys

from accident_lib import settings
from accident_lib.cli.invocation import model_overrides, split_assignments
from accident_lib.errors import RunError
from accident_lib.pipeline.api import predict_all, split_keywords
from accident_lib.pipeline.overrides import from_assignments, read_overrides
from accident_lib.pipeline.prediction import Prediction, in_words


def as_json(prediction: Prediction) -> str:
    fields = {name: getattr(prediction, name) for name in ("time", "x", "y", "type", "confidence", "is_guess")}
    return json.dumps(
        {"file": prediction.clip.file or prediction.clip.path, **fields, "status": prediction.answer.status}
    )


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
        print(as_json(each) if arguments.json else f"{each.clip.path}: {in_words(each.answer)}")
    for note in predictions[0].notes:
        print(f"Note: {note}", file=sys.stderr)
    if failed := [each for each in predictions if each.answer.fell_back]:
        first = f"{failed[0].clip.path} ({failed[0].answer.status})"
        raise RunError(f"{len(failed)} of {len(predictions)} clips fell back, such as {first}.")
