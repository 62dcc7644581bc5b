"""The trained judge, run without torch: is a candidate a crash, and just when, where and of what type?"""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from accident_lib.errors import RunError
from accident_lib.files import stamp
from accident_lib.motion.views import View, mirrored, network_inputs

SHIPPED_WEIGHTS = Path(__file__).with_name("judge.onnx")


class Verdicts(NamedTuple):
    """The network's outputs, a row for each candidate."""

    crash: Any  # (candidates,) log odds
    delay: Any  # (candidates,) seconds from the candidate to first contact
    centre: Any  # (candidates, 2) pixels from the candidate to the middle of the box
    log_size: Any  # (candidates, 2) of the box, in pixels
    types: Any  # (candidates, 5) log chances, in the order of TYPES
    involved: Any  # (candidates, tracks) log odds that a track is in the box


@cache
def session(weights: Path, file_stamp: tuple) -> Any:
    """`file_stamp` is here so that a file that was trained again is loaded again."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports to Microsoft; this must come before its import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # clips already run side by side
    try:
        loaded = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise RunError(f"Cannot load the judge {weights}: {error}") from None
    if [each.name for each in loaded.get_outputs()] != list(Verdicts._fields):
        raise RunError(f"{weights} is not a judge. notebooks/train_judge.ipynb writes one.")
    return loaded


def judged(views: View, weights: Path) -> Verdicts:
    """The mean of the verdicts on each of some stacked views and on its mirror image."""
    network = session(weights, tuple(stamp(weights)))
    plain = Verdicts(*network.run(None, network_inputs(views)))
    flipped = Verdicts(*network.run(None, network_inputs(mirrored(views))))
    flipped = flipped._replace(centre=flipped.centre * (-1, 1))
    return Verdicts(*(np.add(one, other, dtype=float) / 2 for one, other in zip(plain, flipped)))
