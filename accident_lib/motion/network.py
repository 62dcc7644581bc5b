"""The judge's network: a transformer over a set of tracks. Only training imports this; `judge.py` runs its export."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from accident_lib import TYPES
from accident_lib.motion.frames import TICK
from accident_lib.motion.judge import Verdicts
from accident_lib.motion.views import AFTER, BEFORE, SEEN

TICKS = BEFORE + AFTER
HEADS = 4
TYPICAL_SPEED = 25.0  # pixels a second
TYPICAL_DISTANCE = 30.0  # pixels
TYPICAL_LOG_SIZE = 4.0  # of a box's side in pixels


def length(vectors: Tensor) -> Tensor:
    return (vectors[..., :1] ** 2 + vectors[..., 1:] ** 2).clamp(min=1e-8).sqrt()  # the exporter drops a tiny addend


def squashed(vectors: Tensor, unit: float) -> Tensor:
    """The same directions with logarithmic lengths, so that near and distant vehicles look alike."""
    lengths = length(vectors)
    return vectors * (torch.log(1 + lengths / unit) / lengths)


def track_features(velocity: Tensor, place: Tensor) -> Tensor:
    """(batch, tracks, 5 TICKS + 10): how each track moves, how that changes, and where it is at a few moments."""
    speed = length(velocity)
    seen = (speed > SEEN / 2).float()
    change = (velocity[:, :, 1:] - velocity[:, :, :-1]) / (speed[:, :, 1:] + speed[:, :, :-1] + TYPICAL_SPEED)
    change = change * (seen[:, :, 1:] * seen[:, :, :-1] * 5)
    path = velocity.cumsum(2) * TICK
    moments = [0, BEFORE - 5, BEFORE - 1, BEFORE + 4, BEFORE + 10, TICKS - 1]
    places = place[:, :, None] + path[:, :, moments] - path[:, :, BEFORE - 1 : BEFORE]
    parts = [squashed(velocity, TYPICAL_SPEED), seen - 0.3, change, 2 * squashed(places, TYPICAL_DISTANCE)]
    return torch.cat([part.flatten(2) for part in parts], 2)


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Layer(nn.Module):
    """Attention among the tokens, and then a perceptron on each."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.think = nn.Sequential(nn.LayerNorm(width), perceptron(width, 2 * width, width))

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        query, key, value = self.project(tokens).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        heard = functional.scaled_dot_product_attention(query, key, value, bias)
        tokens = tokens + self.merge(heard.transpose(1, 2).flatten(2))
        return tokens + self.think(tokens)


class Judge(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.track = perceptron(5 * TICKS + 10, 2 * width, width)
        self.traffic = perceptron(4, width // 2, width)
        self.edges = nn.Linear(4, width)
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.vote = nn.Linear(width, 4)
        self.verdict = perceptron(2 * width, 2 * width, 4 + len(TYPES))

    def forward(self, velocity: Tensor, place: Tensor, traffic: Tensor, corners: Tensor) -> Verdicts:
        """The arguments are `views.network_inputs`. The first token stands for the scene, and the others for tracks."""
        flows = torch.cat([squashed(traffic[:, :, 0], 100), squashed(traffic[:, :, 1], TYPICAL_SPEED)], 2)
        scene = self.traffic(flows).mean(1) + self.edges(torch.tanh(corners.flatten(1) / 150))
        tokens = torch.cat([scene[:, None], self.track(track_features(velocity, place))], 1)
        absent = -30.0 * (velocity.abs().flatten(2).sum(2) == 0).float()  # (batch, tracks): as a bias on attention
        bias = functional.pad(absent, (1, 0))[:, None, None]
        for layer in self.layers:
            tokens = layer(tokens, bias)
        tokens = self.norm(tokens)

        # Each track votes for the middle of the box, with a say that it chooses itself.
        votes = self.vote(tokens[:, 1:])
        say = (votes[..., 0] + absent).softmax(1)[..., None]
        centre = (say * (place + TYPICAL_DISTANCE * votes[..., 2:])).sum(1)
        verdict = self.verdict(torch.cat([tokens[:, 0], (say * tokens[:, 1:]).sum(1)], 1))
        log_size = verdict[:, 2:4] + TYPICAL_LOG_SIZE
        return Verdicts(
            verdict[:, 0], 0.3 * verdict[:, 1], centre, log_size, verdict[:, 4:].log_softmax(1), votes[..., 1]
        )
