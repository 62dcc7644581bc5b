"""From a preset and its overrides to the steps of a chain, each with all its parameters resolved and checked.

A *layer* is one set of overrides: a preset's file, or the user's. Later layers win.
"""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from accident_lib import settings
from accident_lib.errors import RunError, unknown
from accident_lib.files import PREDICTIONS, SUBMISSION
from accident_lib.parameters import checked, plain
from accident_lib.pipeline.notebooks import defaults, notebook_folder, notebooks, run_tagged
from accident_lib.pipeline.overrides import Overrides, merged, read_overrides

STRUCTURE = {"extends", "chain", "skip", "second", "serve", "provisional"}  # keys that shape the chain
SET_BY_CHAIN = {"source", "out", "second_source", "submission"}  # parameters
# What a user saves in 00_data for work in Jupyter must not narrow a submission, so a chain starts from these.
UNNAMED = {"data": "", "split": "", "limit": 0, "model": "", "labels": ""}
JUPYTER_ONLY = {"model", "labels"}  # of those. A chain gives each stage its model, and is scored once it has ended
# Options of `vllm serve` that set how much a server can do at once, and not what it answers.
CAPACITY_OPTIONS = {
    "api_server_count",
    "data_parallel_size",
    "download_dir",
    "enable_expert_parallel",
    "enable_prefix_caching",
    "enforce_eager",
    "gpu_memory_utilization",
    "host",
    "max_model_len",
    "max_num_batched_tokens",
    "max_num_seqs",
    "pipeline_parallel_size",
    "port",
    "tensor_parallel_size",
    "trust_remote_code",
}


@dataclass(frozen=True)
class Step:
    stage: str
    notebook: Path
    parameters: dict[str, Any]
    after: list[str]  # the names of the steps whose tables it reads
    serve: dict[str, Any]  # vLLM's options, if a server has to be started for it
    is_second: bool  # part of the run that an ensemble blends in

    @property
    def name(self) -> str:
        """The name of its folder in OUT."""
        return "second_" * self.is_second + self.notebook.stem

    @property
    def is_served(self) -> bool:
        return self.parameters.get("backend") == "server"

    @property
    def needs_vllm(self) -> bool:
        """Whether its server is ours to start: there is no ENDPOINT, and the model is no provider's."""
        if not self.is_served or settings.variable("ENDPOINT"):
            return False
        from accident_lib.vlm.providers import split_name  # only here, as it loads OpenCV

        return not split_name(self.parameters["model"])[0]

    @property
    def asks_a_model(self) -> bool:
        return {"model", "backend"} <= self.parameters.keys()

    def table(self, out: Path) -> Path:
        return out / SUBMISSION if self.stage == "submission" else out / self.name / PREDICTIONS


def preset_files() -> dict[str, Path]:
    folder = notebook_folder() / "presets"
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in sorted(folder.rglob("*.yaml"))}


def lineage(name: str) -> dict[str, Overrides]:
    """By name, a preset after the presets that it extends."""
    layers: dict[str, Overrides] = {}
    while name:
        file = notebook_folder() / f"presets/{name}.yaml"
        if not file.is_file():
            raise unknown("preset", name, preset_files())
        if name in layers:
            raise RunError(f"The preset '{name}' extends itself.")
        layers[name] = read_overrides(file)
        name = layers[name].get("extends", "")
    return dict(reversed(layers.items()))


def chain_defaults(stage: str) -> dict[str, Any]:
    values = defaults(notebooks()[stage])
    return {name: UNNAMED.get(name, value) for name, value in values.items()} if stage == "data" else values


def parameters_of(stage: str) -> dict[str, Any]:
    """The defaults that a layer may override."""
    fixed = SET_BY_CHAIN | STRUCTURE | (JUPYTER_ONLY if stage == "data" else set())
    return {name: value for name, value in chain_defaults(stage).items() if name not in fixed}


def section(layer: Overrides, stage: str) -> Overrides:
    """What a layer says under `stage:`."""
    return layer[stage] if isinstance(layer.get(stage), dict) else {}


def resolve(stage: str, layers: list[Overrides]) -> dict[str, Any]:
    """A stage's parameters. Within a layer, `stage: {name: value}` wins over a plain `name: value`."""
    known = parameters_of(stage)
    values = chain_defaults(stage)
    for layer in layers:
        unscoped = [(name, value) for name, value in layer.items() if name in known]
        for name, value in [*unscoped, *section(layer, stage).items()]:
            if name not in known:
                raise unknown(f"parameter of {stage}", name, known)
            values[name] = merged(values[name], plain(value))
            if known[name] is not None and name != "data":  # which may also be a list
                values[name] = checked(name, values[name], type(plain(known[name])))
    run_tagged(notebooks()[stage], "checks", dict(values))
    return values


def latest(layers: list[Overrides], key: str) -> list[str]:
    """The stages that the last layer with this key lists."""
    return next((checked(key, layer[key], list[str]) for layer in reversed(layers) if key in layer), [])


def stages_of(layers: list[Overrides]) -> list[str]:
    chain = latest(layers, "chain")
    skipped = latest(layers, "skip")
    for name in [*chain, *skipped]:
        if name == "submission" or name not in notebooks() or "source" not in defaults(notebooks()[name]):
            raise unknown("stage", name, notebooks().keys() - {"data", "submission", "analysis", "figures"})
        if chain.count(name) > 1:
            raise RunError(f"The chain lists '{name}' twice. To run it twice, copy its notebook under another name.")
    return [name for name in chain if name not in skipped]


def second_layers(layers: list[Overrides]) -> list[Overrides]:
    return [checked("second", layer["second"], dict) for layer in layers if "second" in layer]


def check_names(layer: Overrides, stages: list[str]) -> None:
    """Each name in a user's layer must mean one thing in these stages."""
    if "extends" in layer:
        raise RunError("`extends` works only in a preset. Choose the preset with PRESET.")
    known = {stage: parameters_of(stage) for stage in stages}
    for name in layer:
        meanings = {stage: values[name] for stage, values in known.items() if name in values}
        if name in STRUCTURE or (name in stages and isinstance(layer[name], dict)):
            continue
        if not meanings:
            raise unknown("parameter", name, STRUCTURE.union(stages, *known.values()))
        if len(set(map(repr, meanings.values()))) > 1:
            first = next(iter(meanings))
            raise RunError(
                f"'{name}' is a different parameter in {' and '.join(meanings)}. "
                f"Name the stage: `{first}: {{{name}: …}}` in PARAMS, or {first}.{name}=… on the command line."
            )


def check_preset(layers: list[Overrides], stages: list[str]) -> None:
    """What a preset inherits may be meant for stages that it has dropped, so any stage's names will do."""
    names = {name for layer in [*layers, *second_layers(layers)] for name in layer} - STRUCTURE - notebooks().keys()
    for group in (stages, notebooks()):
        known = {name for stage in group for name in parameters_of(stage)} if names else set()
        names -= known
    if names:
        raise unknown("parameter", min(names), known | STRUCTURE)


def step_for(stage: str, layers: list[Overrides], inputs: dict[str, Step], out: Path, is_second: bool) -> Step:
    """`inputs` maps a parameter, such as "source", to the step that it reads."""
    serve: dict[str, Any] = reduce(merged, (checked("serve", layer.get("serve", {}), dict) for layer in layers), {})
    serve = {name.replace("-", "_"): value for name, value in serve.items()}
    after = [step.name for step in inputs.values()]
    step = Step(stage, notebooks()[stage], resolve(stage, layers), after, serve, is_second)
    linked: dict[str, Any] = {name: str(out / earlier.name) for name, earlier in inputs.items()}
    if step.asks_a_model:
        from accident_lib.vlm.backends import STAND_INS, backend_for  # only here, as it loads OpenCV

        linked["model"] = step.parameters["model"] or STAND_INS[0]
        linked["backend"] = backend_for(linked["model"], step.parameters["backend"])
    linked["out"] = str(out / step.name)
    linked["submission"] = str(out / SUBMISSION)
    if linked.get("backend") == "server" and serve:
        linked["serve"] = {name: value for name, value in serve.items() if name not in CAPACITY_OPTIONS}
    step.parameters.update({name: value for name, value in linked.items() if name in step.parameters})
    return step


def second_run(data: Step, layers: list[Overrides], out: Path) -> list[Step]:
    """The steps of the `second` chain, which starts from the same clips."""
    own = second_layers(layers)
    if not latest(own, "chain"):
        raise RunError("The ensemble needs a second run: add `second: {chain: […]}` to the preset.")
    steps = [data]
    for stage in stages_of(layers + own):
        if "second_source" in defaults(notebooks()[stage]):
            raise RunError(f"The second run cannot hold '{stage}', which would need a second run of its own.")
        steps.append(step_for(stage, layers + own, {"source": steps[-1]}, out, is_second=True))
    return steps[1:]


def plan(preset: str, overrides: list[Overrides], out: Path) -> list[Step]:
    """Data, the preset's chain and the submission. A `second` chain runs just before the stage that blends it."""
    inherited = list(lineage(preset).values())
    layers = inherited + overrides
    if not latest(layers, "chain"):
        raise RunError(f"The preset '{preset}' has no `chain` of stages to run.")
    stages = list(dict.fromkeys(["data", *stages_of(layers), *stages_of(layers + second_layers(layers)), "submission"]))
    stages += [name for name in latest(layers, "chain") if name not in stages]  # skipped ones
    check_preset(inherited, stages)
    for layer in [*overrides, *second_layers(overrides)]:
        check_names(layer, stages)
    steps = [step_for("data", layers, {}, out, is_second=False)]
    for stage in [*stages_of(layers), "submission"]:
        inputs = {"source": steps[-1]}
        if "second_source" in defaults(notebooks()[stage]):
            steps += second_run(steps[0], layers, out)
            inputs["second_source"] = steps[-1]
        steps.append(step_for(stage, layers, inputs, out, is_second=False))
    return steps


def is_provisional(preset: str, overrides: list[Overrides]) -> bool:
    """Whether a submission is to be on disk after every stage."""
    values = [layer["provisional"] for layer in [*lineage(preset).values(), *overrides] if "provisional" in layer]
    return bool(values) and checked("provisional", values[-1], bool)


def without_effect(preset: str, overrides: list[Overrides], steps: list[Step]) -> list[str]:
    """A note for each thing that the user has set, and that this chain does not use."""
    used = {"chain", "skip", "provisional"}.union(*({step.stage, *step.parameters} - STRUCTURE for step in steps))
    is_served = any(step.is_served for step in steps)
    if any(step.is_second for step in steps):
        used.add("second")
    if any(step.needs_vllm for step in steps):
        used.add("serve")
    unused = [name for layer in overrides for name in layer if name not in used]
    chain = latest(list(lineage(preset).values()) + overrides, "chain")
    second_chain = [step.stage for step in steps if step.is_second]
    unused += [f"skip: {name}" for name in latest(overrides, "skip") if name not in chain + second_chain]
    notes = [f"`{name}` has no effect: no stage of this run uses it." for name in unused if name != "serve"]
    if "serve" in unused:
        notes.append("`serve` does not reach a server, as this run starts none.")
    if settings.variable("ENDPOINT") and not is_served and any(step.asks_a_model for step in steps):
        notes.append("ENDPOINT has no effect, as `backend` is not `server`.")
    if not is_served:
        notes += [
            f"{name} has no effect: this run asks no server." for name in ("PRICE", "BUDGET") if settings.variable(name)
        ]
    return notes
