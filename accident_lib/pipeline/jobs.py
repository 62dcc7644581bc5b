"""Several runs on the same clips, as an ablation or a sweep makes them. They share servers and one budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.files import BILL
from accident_lib.pipeline.chain import accounted, run_chain
from accident_lib.pipeline.executor import Executor
from accident_lib.pipeline.overrides import Overrides
from accident_lib.pipeline.presets import plan
from accident_lib.pipeline.summary import summarise
from accident_lib.pipeline.vllm_server import Servers
from accident_lib.tables import read_all_labels
from accident_lib.vlm.bill import Bill


@dataclass(frozen=True)
class Job:
    preset: str
    name: str  # of its run's folder
    change: Overrides = field(default_factory=dict)

    @classmethod
    def of(cls, preset: str) -> "Job":
        """The preset as it is."""
        return cls(preset, preset.removeprefix("ablation/").replace("/", "_"))


def by_model(jobs: Sequence[Job], layers: Mapping[str, list[Overrides]]) -> list[list[Job]]:
    """In groups that share a server. Jobs with two models come last, and find their replies in the cache."""
    groups: dict[frozenset[str], list[Job]] = {}
    for job in jobs:
        steps = plan(job.preset, layers[job.name], Path())
        models = frozenset(step.parameters["model"] for step in steps if step.is_served)
        groups.setdefault(models, []).append(job)
    return [groups[models] for models in sorted(groups, key=len)]


def billed(out: Path) -> float:
    return Bill(out / BILL).totals["dollars"]


def run_jobs(
    jobs: Sequence[Job], layers: Mapping[str, list[Overrides]], out: Path, executor: Executor, labels: str, metric: str
) -> dict[str, str]:
    """Run and score each, with its overrides from `layers`. Return the cause for each job that did not finish."""
    causes: dict[str, str] = {}
    truth = read_all_labels(settings.resolve(labels)) if labels else None
    ordered = [job for group in by_model(jobs, layers) for job in group]  # which also checks every value
    billed_before = billed(out)
    with Servers(out) as servers, accounted(out):
        for number, job in enumerate(ordered, 1):
            print(f"== {job.name} ({number} of {len(jobs)}) ==", flush=True)
            try:
                with settings.overridden({"ACCIDENT_SPENT": str(billed(out) - billed_before)}):
                    steps = run_chain(job.preset, layers[job.name], out / job.name, executor, servers)
                summarise(steps, out / job.name, truth, metric)
            except RunError as error:
                causes[job.name] = str(error).splitlines()[0].rstrip(".:") + "."
                print(f"Not run: {causes[job.name]}", flush=True)
    return causes
