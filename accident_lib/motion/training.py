"""Fitting the judge's network to examples, and saving it for ONNX Runtime."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from accident_lib.files import replacing
from accident_lib.motion.examples import Examples, Truth, altered
from accident_lib.motion.judge import Verdicts
from accident_lib.motion.network import Judge
from accident_lib.motion.tracker import as_pairs
from accident_lib.motion.views import network_inputs

WARM_UP = 0.03  # of the steps
COOL_DOWN = 0.7
MOMENTUM = 0.95
WEIGHT_DECAY = 0.1


def losses(verdicts: Verdicts, inputs: dict[str, Tensor], truth: Truth) -> dict[str, Tensor]:
    """Whether it is a crash is learnt from the cues' proposals; all else, from the crashes."""

    def tensor(values: np.ndarray) -> Tensor:
        values = as_pairs(values) if np.iscomplexobj(values) else values
        return torch.tensor(values, dtype=torch.float32, device=verdicts.crash.device)

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return (values * weights).sum() / weights.sum().clamp(min=1)

    crash = tensor(truth.crash)
    centre = tensor(truth.centre)
    size = tensor(truth.size)
    tolerance = 0.25 * size.norm(dim=1, keepdim=True) + 15  # pixels: a large box has a vague middle
    in_box = ((inputs["place"] - centre[:, None]).abs() < size[:, None] / 2 + 3).all(2).float()
    present = inputs["velocity"].flatten(2).any(2) * crash[:, None]
    surprise = functional.binary_cross_entropy_with_logits
    distance = functional.smooth_l1_loss
    types = functional.cross_entropy(verdicts.types, tensor(truth.type).long(), reduction="none", label_smoothing=0.03)
    return {
        "crash": mean(surprise(verdicts.crash, crash, reduction="none"), tensor(truth.proposed)),
        "time": mean(distance(verdicts.delay, tensor(truth.delay), reduction="none", beta=0.1), crash),
        "point": mean(
            distance(verdicts.centre / tolerance, centre / tolerance, reduction="none", beta=0.2).mean(1), crash
        ),
        "size": mean(distance(verdicts.log_size, size.log(), reduction="none", beta=0.2).mean(1), crash),
        "type": mean(types, crash),
        "involved": mean(surprise(verdicts.involved, in_box, reduction="none"), present),
    }


class Muon(torch.optim.Optimizer):
    """Momentum with each matrix's step made orthogonal. Torch's own works in bfloat16, ten times slower on a CPU."""

    def __init__(self, matrices: list[Tensor], rate: float) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:
        rate = self.param_groups[0]["lr"]
        for matrix in self.param_groups[0]["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            step = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            tall = len(step) > len(step.T)
            step = (step.T if tall else step) / (step.norm() + 1e-7)
            for _ in range(5):  # Newton-Schulz, with Keller Jordan's coefficients
                gram = step @ step.T
                step = 3.4445 * step + (2.0315 * gram @ gram - 4.775 * gram) @ step
            matrix.mul_(1 - rate * WEIGHT_DECAY)
            matrix.sub_(step.T if tall else step, alpha=rate * 0.2 * max(matrix.shape) ** 0.5)  # as long as Adam's


def fit(
    network: Judge,
    examples: Examples,
    steps: int,
    batch: int,
    rate: float,
    loss_weights: dict[str, float],
    random: np.random.Generator,
) -> Iterator[dict[str, float]]:
    """Train in place, on the network's device, and yield each step's losses. Half of a batch are crashes."""
    device = next(network.parameters()).device
    # Muon is only for the matrices between wide layers.
    matrices = [each for each in network.parameters() if each.ndim == 2 and min(each.shape) >= 16]
    others = [each for each in network.parameters() if each.ndim != 2 or min(each.shape) < 16]
    optimisers = [Muon(matrices, rate), torch.optim.Adam(others, rate, fused=True)]
    groups = [rows for rows in map(np.flatnonzero, (examples.truth.crash, ~examples.truth.crash)) if len(rows)]
    for step in range(steps):
        rows = np.concatenate([random.choice(group, batch // 2) for group in groups])
        arrays, truth = altered(examples.rows(rows), random)
        inputs = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        parts = losses(network(**inputs), inputs, truth)
        network.zero_grad()
        torch.stack([loss_weights[name] * loss for name, loss in parts.items()]).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(
                (step + 1) / steps / WARM_UP, 1, (1 - step / steps) / COOL_DOWN
            )
            optimiser.step()
        yield {name: loss.item() for name, loss in parts.items()}


def export(network: Judge, examples: Examples, file: Path) -> None:
    """Write one ONNX file that takes any number of candidates. `examples` only show it the shapes."""
    arrays = network_inputs(examples.rows(np.zeros(2, int)).views)
    with replacing(file) as partial, warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.cpu().eval(),
            kwargs={name: torch.from_numpy(array) for name, array in arrays.items()},
            output_names=Verdicts._fields,
            dynamic_shapes={name: {0: "candidates"} for name in arrays},
            dynamo=True,
            verbose=False,
        )
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, which name this machine's folders
        program.save(partial, external_data=False)
