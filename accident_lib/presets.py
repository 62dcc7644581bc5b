"""From a preset and its overrides to the steps of a chain, each with all its parameters resolved."""

import ast
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from accident_lib import settings
from accident_lib.errors import RunError, unknown

Layer = dict[str, Any]  # one YAML file's content
STRUCTURE = {"extends", "chain", "skip", "second", "serve"}  # keys that are not parameters
WIRING = {"source", "out", "second_source", "submission"}  # parameters that the chain sets
NEVER_ZERO = re.compile(r"(fps|_side|_tokens|pass_seconds|(max|flow|clip|zoom|pin|smoothing)_frames)$")


@dataclass(frozen=True)
class Step:
    name: str  # of its folder in OUT
    notebook: Path
    parameters: dict[str, Any]
    after: list[str]  # the steps whose tables it reads
    serve: dict[str, Any]  # vLLM options, if a server has to be started for it


class Loader(yaml.SafeLoader):
    """YAML 1.1 reads 1e-8 as text."""


Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789"))


def notebooks() -> dict[str, Path]:
    """By stage name: "20_stage1_scan.ipynb" is "stage1_scan"."""
    return {file.stem[3:]: file for file in sorted((settings.project_root() / "notebooks").glob("[0-9][0-9]_*.ipynb"))}


def code_cells(notebook: Path, tag: str = "") -> list[str]:
    try:
        cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    except ValueError as error:
        raise RunError(f"{notebook} is not a valid notebook ({error}). Repair or remove it.") from None
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    return ["".join(cell["source"]) for cell in code if not tag or tag in cell["metadata"].get("tags", [])]


def defaults(notebook: Path) -> dict[str, Any]:
    """The values in a notebook's parameters cell."""
    values: dict[str, Any] = {}
    exec(compile(ast.parse("\n".join(code_cells(notebook, "parameters"))), notebook, "exec"), {}, values)
    return values


def read_layer(file: Path) -> Layer:
    if not file.is_file():
        raise RunError(f"PARAMS {file} is not a file. Give a YAML file of overrides, such as `alpha: 0.5`.")
    try:
        layer = yaml.load(file.read_bytes(), Loader) or {}
    except yaml.YAMLError as error:
        raise RunError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(layer, dict):
        raise RunError(f"{file} must hold `name: value` lines.")
    return layer


def preset_files() -> dict[str, Path]:
    folder = settings.project_root() / "notebooks/presets"
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in sorted(folder.rglob("*.yaml"))}


def preset_layers(name: str) -> list[Layer]:
    """A preset after the presets that it extends."""
    files, layers, seen = preset_files(), [], set()
    while name:
        if name not in files:
            raise unknown("preset", name, files)
        if name in seen:
            raise RunError(f"The preset '{name}' extends itself.")
        seen.add(name)
        layers.append(read_layer(files[name]))
        name = layers[-1].get("extends", "")
    return layers[::-1]


def checked(name: str, value: Any, default: Any) -> Any:
    kind = type(default)
    if kind is float and type(value) is int:
        value = float(value)
    if default is not None and type(value) is not kind:
        raise RunError(f"The parameter '{name}' takes a {kind.__name__} like {default!r:.40}, not {value!r:.40}.")
    if kind in (int, float) and default >= 0 and not (value > 0 if NEVER_ZERO.search(name) else value >= 0):
        raise RunError(f"The parameter '{name}' takes a positive number like {default}, not {value}.")
    return value


def resolve(stage: str, layers: list[Layer]) -> dict[str, Any]:
    """Later layers win. In a layer, `stage: {name: value}` wins over a bare `name: value`."""
    known = defaults(notebooks()[stage])
    values = dict(known)
    for layer in layers:
        own = layer.get(stage) if isinstance(layer.get(stage), dict) else {}
        for name, value in ({key: layer[key] for key in layer if key in known} | (own or {})).items():
            if name not in known or name in WIRING:
                raise unknown(f"parameter of {stage}", name, known.keys() - WIRING)
            values[name] = checked(name, value, known[name])
    return values


def last(layers: list[Layer], key: str, default: Any) -> Any:
    return next((checked(key, layer[key], default) for layer in reversed(layers) if key in layer), default)


def stages_of(layers: list[Layer]) -> list[str]:
    chain, skipped = last(layers, "chain", []), last(layers, "skip", [])
    known = [name for name, file in notebooks().items() if "source" in defaults(file) and name != "submission"]
    for name in [*chain, *skipped]:
        if name not in known:
            raise unknown("stage", name, known)
    return [name for name in chain if name not in skipped]


def check_names(layers: list[Layer], stages: set[str]) -> None:
    known = {name for stage in stages for name in defaults(notebooks()[stage])} - WIRING
    for layer in layers:
        for name, value in layer.items():
            if name not in known | STRUCTURE and not (name in stages and isinstance(value, dict)):
                raise unknown("parameter", name, known | stages | STRUCTURE)


def plan(preset: str, overrides: list[Layer], out: Path) -> list[Step]:
    """Data, the preset's chain and the submission. A `second` chain runs just before the stage that blends it."""
    inherited = preset_layers(preset)
    layers = inherited + overrides
    if not last(layers, "chain", []):
        raise RunError(f"The preset '{preset}' has no `chain` of stages to run.")
    seconds = [checked("second", layer["second"], {}) for layer in layers if "second" in layer]
    stages = ["data", *stages_of(layers), "submission"]
    # What a preset inherits may be meant for stages that it has dropped; an override must have an effect.
    check_names(inherited + seconds, set(notebooks()))
    check_names(overrides, {*stages, *last(layers, "chain", []), *last(seconds, "chain", [])})
    steps: list[Step] = []

    def add(stage: str, layers: list[Layer], source: str, prefix: str = "") -> str:
        notebook, parameters = notebooks()[stage], resolve(stage, layers)
        name, inputs = prefix + notebook.stem, {"source": source} if source else {}
        if "second_source" in parameters:
            if prefix or not last(seconds, "chain", []):
                raise RunError(f"The stage '{stage}' needs a second run: add `second: {{chain: […]}}` to the preset.")
            inputs["second_source"] = steps[0].name
            for each in stages_of(layers + seconds):
                inputs["second_source"] = add(each, layers + seconds, inputs["second_source"], "second_")
        wiring = {
            key: str(out / folder) for key, folder in (inputs | {"out": name, "submission": "submission.csv"}).items()
        }
        serve = {key: value for layer in layers for key, value in checked("serve", layer.get("serve", {}), {}).items()}
        parameters |= {key: value for key, value in wiring.items() if key in parameters}
        steps.append(Step(name, notebook, parameters, list(inputs.values()), serve))
        return name

    source = ""
    for stage in stages:
        source = add(stage, layers, source)
    return steps
