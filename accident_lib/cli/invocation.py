"""What a Make target was given: its variables, and any parameters set on the command line."""

import os
import shlex
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from accident_lib import settings
from accident_lib.errors import RunError, unknown
from accident_lib.pipeline.executor import Executor
from accident_lib.pipeline.overrides import Overrides, from_assignments, read_overrides


class Target(NamedTuple):
    module: str  # of this package, with a function of the target's name
    variables: str  # those that it reads, besides the machine settings. With PARAMS, it takes parameters too
    executes_notebooks: bool = False


CHAIN = "PRESET MODEL OUT DATA SPLIT LIMIT PARAMS CALIBRATE LABELS METRIC"
STUDY = "RUNS NAMES PRED PRESET OUT DATA LABELS METRIC"
TARGETS = {
    "demo": Target("run", "PRESET MODEL OUT LIMIT PARAMS", True),
    "submission": Target("run", CHAIN, True),
    "estimate": Target("run", CHAIN),
    "decide": Target("run", "PRED SCORES METADATA OUT SPLIT LIMIT PARAMS CALIBRATE LABELS METRIC", True),
    "score": Target("run", "PRED LABELS METRIC OUT PRESET"),
    "lab": Target("run", "MODEL"),
    "serve": Target("run", "PRESET MODEL OUT PARAMS"),
    "clean": Target("run", "PRESET OUT"),
    "analysis": Target("analyse", f"{STUDY} SPLIT METADATA PARAMS", True),
    "figures": Target("analyse", f"{STUDY} SYNTHETIC PARAMS", True),
    "report": Target("analyse", f"{STUDY} SPLIT METADATA"),
    "ablation": Target("ablation", CHAIN, True),
    "sweep": Target("sweep", f"{CHAIN} VARY VALUES", True),
    "bench": Target("bench", "PRESET OUT DATA SPLIT LIMIT PARAMS AGAINST"),
    "data": Target("kaggle", "DATASET DATA"),
    "submit": Target("kaggle", "PRED PRESET OUT METADATA DATA MESSAGE"),
}
VARIABLES = {name for target in TARGETS.values() for name in target.variables.split()}


def split_assignments(assignments: list[str]) -> dict[str, str]:
    for each in assignments:
        if "=" not in each:
            raise RunError(f"'{each}' is not of the form NAME=VALUE.")
    return dict(each.split("=", 1) for each in assignments)


def model_overrides(model: str) -> Overrides:
    """With ENDPOINT, a model's name is the one to send there."""
    if not model:
        return {}
    return {"model": model} | ({"backend": "server"} if settings.variable("ENDPOINT") else {})


class Invocation:
    """Names in capitals are variables, and the others parameters. Whatever would have no effect is refused or named."""

    def __init__(self, target: str, assignments: list[str]) -> None:
        self.executor = Executor()
        self.reads = TARGETS[target].variables.split()
        self.typed = typed = split_assignments(assignments)
        self.parameters = from_assignments({name: text for name, text in typed.items() if not name.isupper()})
        if self.parameters and "PARAMS" not in self.reads:
            raise unknown(f"variable of `make {target}`", next(iter(self.parameters)), self.reads)
        for name in self.parameters.keys() & {each.lower() for each in settings.MACHINE_SETTINGS}:
            raise RunError(f"Write {name} in capitals: {name.upper()}=…")
        for name in filter(str.isupper, typed):
            os.environ[name] = typed[name]
            if typed[name]:
                self._check_name(target, name)
        for name in self.reads:
            if name not in typed and self.text(name):
                print(f"Note: {name}={self.text(name)} comes from the environment or local.mk.")

    def _check_name(self, target: str, name: str) -> None:
        known = [*VARIABLES, *settings.MACHINE_SETTINGS, "PYTHON"]
        if name in VARIABLES and name not in self.reads:
            print(f"Note: `make {target}` does not use {name}.")
        elif name not in known and get_close_matches(name, known, cutoff=0.75):
            raise unknown("variable", name, known)
        elif name not in known:
            print(
                f"Note: {name} is no variable of ours, and only goes into the environment. Parameters are lower case."
            )

    def text(self, name: str, default: str = "") -> str:
        return settings.variable(name, default) if name in self.reads else default

    def required(self, name: str, meaning: str) -> str:
        if not self.text(name):
            raise RunError(f"{name} is needed: {meaning}.")
        return self.text(name)

    def paths(self, name: str) -> list[Path]:
        """Several paths, quoted as in a shell. A single one needs no quotes, whatever it holds."""
        text = self.text(name)
        if text and os.path.exists(settings.resolve(text)):
            return [settings.resolve(text)]
        return list(map(settings.resolve, self.words(name)))

    def words(self, name: str) -> list[str]:
        """Several values, quoted as in a shell."""
        try:
            return shlex.split(self.text(name))
        except ValueError as error:
            raise RunError(f"{name} is not a list of words ({error}): {self.text(name)}") from None

    def preset(self) -> str:
        if self.text("MODEL") and not self.text("PRESET"):
            raise RunError("The default preset, motion, asks no model. With MODEL, give PRESET=focus.")
        return self.text("PRESET", "motion")

    def out(self, name: str) -> Path:
        return settings.resolve(self.text("OUT", f"outputs/{name}"))

    @property
    def metric(self) -> str:
        from accident_lib.metrics import metric_named

        name = self.text("METRIC", "benchmark")
        metric_named(name)
        return name

    def overrides(self) -> list[Overrides]:
        """PARAMS, and over it the parameters of the command line, and MODEL."""
        file = self.text("PARAMS")
        return [
            read_overrides(settings.resolve(file)) if file else {},
            self.parameters,
            model_overrides(self.text("MODEL")),
        ]

    def chain_overrides(self) -> list[Overrides]:
        """Those, and over them the variables that stand for parameters."""
        given: Overrides = {}
        for name in ("DATA", "CALIBRATE"):
            if self.text(name):
                given[name.lower()] = str(settings.resolve(self.text(name)))
        if self.text("SPLIT"):
            given["split"] = self.text("SPLIT")
        if self.text("LIMIT"):
            given["limit"] = settings.count("LIMIT", 0)
        return [*self.overrides(), given]

    def overrides_with_data(self) -> list[Overrides]:
        layers = self.chain_overrides()
        if not any("data" in layer for layer in layers):
            raise RunError("DATA is needed: a dataset, a folder of videos or one video. `make demo` needs none.")
        return layers
