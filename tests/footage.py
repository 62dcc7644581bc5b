"""Test videos whose pixels say what they are, and ways to run notebooks and read requests."""

import base64
import json

import matplotlib.pyplot as plt
import numpy as np

from accident_lib.parameters import plain
from accident_lib.pictures import from_jpeg
from accident_lib.pipeline import notebooks
from accident_lib.predictions import read_predictions
from accident_lib.video import write_video

BITS = 12
plt.switch_backend("agg")


def numbered(index, size=(192, 108)):
    """The frame number in binary stripes across the lower half. A bright top right corner tells up from down."""
    width, height = size
    image = np.full((height, width, 3), 90, np.uint8)
    image[: height // 4, -width // 4 :] = 250
    image[height // 2 :] = 255 * (index >> (np.arange(width) * BITS // width) & 1)[:, None]
    return image


def number_in(image):
    height, width = image.shape[:2]
    grey = image if image.ndim == 2 else image[..., 1]
    assert grey[height // 8, -width // 8] > 200, "not upright"
    return sum(int(grey[height * 3 // 4, round((bit + 0.5) * width / BITS)] > 128) << bit for bit in range(BITS))


def clock(file, seconds=10, fps=10, size=(192, 108), **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    write_video(str(file), (numbered(index, size) for index in range(round(seconds * fps))), fps, **options)
    return file


def competition(folder, layouts, seconds=10, **options):
    """A Kaggle layout of clock clips, each a frame longer than the last so that they differ."""
    for number, _ in enumerate(layouts):
        clock(folder / f"videos/{number}.mp4", seconds + number / 10, **options)
    rows = [f"videos/{number}.mp4,{layout}" for number, layout in enumerate(layouts)]
    (folder / "test_metadata.csv").write_text("\n".join(["path,scene_layout", *rows]))
    return folder


def run_cells(stage, skipped=("show",), **parameters):
    """A notebook's code in this process, as `predict` runs it. Returns its variables."""
    notebook = notebooks.notebooks()[stage]
    assert parameters.keys() <= notebooks.defaults(notebook).keys()
    variables = notebooks.run_cells(notebook, plain(parameters), skipped)
    plt.close("all")
    return variables


def run_stages(data, out, stages, skipped=("show",), **parameters):
    """The answers after these stages. Each gets the parameters that it has."""
    given, folder = parameters | {"data": data}, None
    for stage in ["data", *stages]:
        known = notebooks.defaults(notebooks.notebooks()[stage])
        given |= {"source": folder, "out": (folder := out / stage)}
        run_cells(stage, skipped, **{name: value for name, value in given.items() if name in known})
    return read_predictions(folder / "predictions.csv")


def save(notebook, old, new):
    """Edit a notebook's file, as saving it in Jupyter would."""
    text = notebook.read_text()
    assert json.dumps(old)[1:-1] in text
    notebook.write_text(text.replace(json.dumps(old)[1:-1], json.dumps(new)[1:-1], 1))


def holds(box, point):
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]


def parts_of(body):
    return body["messages"][0]["content"]


def images_of(body):
    urls = [part["image_url"]["url"] for part in parts_of(body) if part["type"] == "image_url"]
    return [from_jpeg(base64.b64decode(url.partition(",")[2])) for url in urls]


def stage_of(body):
    """Which of the winner's stages asks."""
    wanted = body["response_format"]["json_schema"]["schema"]["properties"]
    return 1 if "type" in wanted else 3 if "point" in wanted else 2


def worked_example(body):
    first = {"accident_time": 5.0, "center_x": 0.6, "center_y": 0.4, "type": "t-bone"}
    return json.dumps({1: first, 2: {"accident_time": 7.0}, 3: {"point": [250, 750]}}[stage_of(body)])


def recording(script, bodies):
    def answer(body):
        bodies.append(body)
        return script(body)

    return answer


SERVED = {"model": "scripted", "backend": "server", "context_tokens": 98304}
