"""CLIP embeddings through open_clip."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from accident_lib import settings
from accident_lib.files import stamp
from accident_lib.models import loading


def load_open_clip(architecture: str, weights: str, precision: str) -> tuple[Any, Any, Any]:
    import open_clip

    file = settings.resolve(weights)
    model, _, preprocess = open_clip.create_model_and_transforms(architecture, str(file) if file.is_file() else weights)
    model.to(loading.device()).eval().visual.to(loading.dtype(precision))
    return model, preprocess, open_clip.get_tokenizer(architecture)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@dataclass
class Embedder:
    """Loads on first use. `weights` is an open_clip tag or a file."""

    architecture: str
    weights: str
    precision: str
    weights_stamp: list[Any] = field(init=False)  # so that a replaced file is another model to the cache

    def __post_init__(self) -> None:
        self.weights_stamp = stamp(settings.resolve(self.weights))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, dimensions), unit length."""
        with loading.using(load_open_clip, self.architecture, self.weights, self.precision) as (model, _, tokenize):
            return unit(model.encode_text(tokenize(list(texts)).to(loading.device())).cpu().numpy())

    def images(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """(images, dimensions), unit length."""
        with loading.using(load_open_clip, self.architecture, self.weights, self.precision) as (model, preprocess, _):
            import torch
            from PIL import Image

            batch = torch.stack([preprocess(Image.fromarray(image)) for image in images])
            vectors = model.encode_image(batch.to(loading.device(), loading.dtype(self.precision)))
            return unit(vectors.float().cpu().numpy())
