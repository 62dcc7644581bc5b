"""Object detection on chosen frames, cached with scores so that thresholds and rules can change for free."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from accident_lib import settings
from accident_lib.cache import Results
from accident_lib.clips import Clip
from accident_lib.errors import unknown
from accident_lib.models import loading
from accident_lib.video import Box, Video, fit
from accident_lib.workers import in_worker

LEAST_SCORE = 0.05  # of what is cached; RetinaNet's own floor
BATCH = 4


class Detection(NamedTuple):
    name: str  # a COCO class
    score: float
    box: Box


def load_retinanet(_: str, weights: str, longest: int) -> Any:
    import torch
    from torchvision.models import detection

    published = detection.RetinaNet_ResNet50_FPN_V2_Weights.COCO_V1
    network = detection.retinanet_resnet50_fpn_v2(weights=None if weights else published, max_size=longest)
    if weights:
        network.load_state_dict(torch.load(settings.resolve(weights), map_location="cpu", weights_only=True))
    network.to(loading.device()).eval()

    def detect(images: list[np.ndarray]) -> list[Any]:
        found = network([torch.from_numpy(image).to(loading.device()).permute(2, 0, 1) / 255 for image in images])
        height, width = images[0].shape[:2]
        return [each | {"boxes": each["boxes"].cpu() / torch.tensor([width, height] * 2)} for each in found]

    return detect, published.meta["categories"]


def load_detr(_: str, weights: str, longest: int) -> Any:
    import transformers

    place = str(settings.resolve(weights)) if weights and settings.resolve(weights).is_dir() else weights
    processor = transformers.AutoImageProcessor.from_pretrained(place or "facebook/detr-resnet-50")
    network = transformers.AutoModelForObjectDetection.from_pretrained(place or "facebook/detr-resnet-50")
    network.to(loading.device()).eval()

    def detect(images: list[np.ndarray]) -> list[Any]:
        inputs = processor(images, size={"shortest_edge": 800, "longest_edge": longest}, return_tensors="pt")
        return processor.post_process_object_detection(network(**inputs.to(loading.device())), LEAST_SCORE)

    return detect, network.config.id2label


LOADERS = {"retinanet": load_retinanet, "detr": load_detr}


@dataclass(frozen=True)
class Detector:
    """Loads on the first frame that the cache lacks."""

    name: str
    weights: str  # empty for the published ones
    longest: int  # side of its input, in pixels

    def __post_init__(self) -> None:
        if self.name not in LOADERS:
            raise unknown("detector", self.name, LOADERS)

    def detect(self, clip: Clip, indices: Iterable[int]) -> dict[int, list[Detection]]:
        results = Results([self, self.weights and settings.resolve(self.weights), clip.digest])
        found = {index: results.get(index) for index in sorted(indices)}
        missing = [index for index, each in found.items() if each is None]
        images = in_worker(Video.pictures, clip, missing, fit(clip.size, self.longest)) if missing else []
        for start in range(0, len(missing), BATCH):
            for index, detections in zip(missing[start:], self._run(images[start : start + BATCH])):
                found[index] = results.put(detections, index)
        return {index: [Detection(*each) for each in detections] for index, detections in found.items()}

    def _run(self, images: list[np.ndarray]) -> list[list[Any]]:
        name = f"the detector {self.name}"
        with loading.using(LOADERS[self.name], name, self.weights, self.longest) as (detect, classes):
            return [
                [
                    (classes[label], round(score, 4), np.round(np.clip(box, 0, 1), 5))
                    for label, score, box in zip(*(each[key].tolist() for key in ("labels", "scores", "boxes")))
                ]
                for each in detect(images)
            ]
