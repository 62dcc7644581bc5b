"""Drawing on frames with OpenCV, which is quick enough to do for every request."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from accident_lib.video import fit, resize

FONT = cv2.FONT_HERSHEY_SIMPLEX
MARK_COLOUR = "#F0E442"


def rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour.removeprefix("#")))


def labelled(image: np.ndarray, text: str, scale: float = 0.0) -> np.ndarray:
    """A copy with white text on black in its top left corner. Without a `scale`, the text grows with the image."""
    image = image.copy()
    scale = scale or max(0.45, max(image.shape[:2]) / 1300)
    thickness = round(scale * 2)
    (width, height), below = cv2.getTextSize(text, FONT, scale, thickness)
    cv2.rectangle(image, (0, 0), (width + 8, height + below + 6), (0, 0, 0), cv2.FILLED)
    cv2.putText(image, text, (4, height + 4), FONT, scale, (255, 255, 255), thickness, cv2.LINE_AA)
    return image


def ringed(image: np.ndarray, x: float, y: float) -> np.ndarray:
    """A copy with a ring around a point, wide enough to leave the vehicles visible."""
    image = image.copy()
    height, width = image.shape[:2]
    centre = round(x * width), round(y * height)
    for colour, thickness in (((0, 0, 0), 4), (rgb(MARK_COLOUR), 2)):
        cv2.circle(image, centre, max(width, height) // 11, colour, thickness, cv2.LINE_AA)
    return image


def dotted(image: np.ndarray, x: float, y: float, colour: str) -> np.ndarray:
    image = image.copy()
    centre = round(x * image.shape[1]), round(y * image.shape[0])
    cv2.circle(image, centre, 6, (255, 255, 255), cv2.FILLED, cv2.LINE_AA)
    cv2.circle(image, centre, 4, rgb(colour), cv2.FILLED, cv2.LINE_AA)
    return image


def boxed(image: np.ndarray, box: Sequence[float], colour: str = MARK_COLOUR) -> np.ndarray:
    """A copy with a rectangle around x1, y1, x2, y2, which are fractions of the image."""
    image = image.copy()
    start, end = (np.reshape(box, (2, 2)) * image.shape[1::-1]).round().astype(int).tolist()
    thickness = max(2, max(image.shape) // 500)
    cv2.rectangle(image, start, end, (0, 0, 0), 2 * thickness)
    cv2.rectangle(image, start, end, rgb(colour), thickness)
    return image


def to_jpeg(image: np.ndarray, quality: int = 90) -> bytes:
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return encoded.tobytes()


def from_jpeg(data: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


def tiled(images: Sequence[np.ndarray], columns: int = 4, width: int = 1280) -> np.ndarray:
    """Images in rows, each shrunk to its cell if it is larger."""
    columns, gap = min(columns, len(images)), 4
    cells = [resize(image, fit((image.shape[1], image.shape[0]), width // columns - gap)) for image in images]
    cell_height, cell_width = (max(cell.shape[axis] for cell in cells) + gap for axis in (0, 1))
    page = np.full((-(-len(cells) // columns) * cell_height, columns * cell_width, 3), 255, np.uint8)
    for number, cell in enumerate(cells):
        top, left = number // columns * cell_height, number % columns * cell_width
        page[top : top + cell.shape[0], left : left + cell.shape[1]] = cell
    return page


def sheet(images: Sequence[np.ndarray], columns: int = 4) -> Any:
    """A contact sheet that a notebook displays."""
    from IPython.display import Image

    return Image(to_jpeg(tiled(images, columns), 85)) if images else None
