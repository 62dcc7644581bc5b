"""Pricing a chain before it runs, by a dry run of the steps that are left."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from accident_lib import settings
from accident_lib.errors import NotAskedError
from accident_lib.pipeline.notebooks import run_quietly
from accident_lib.pipeline.presets import SET_BY_CHAIN, Step
from accident_lib.predictions import read_summary
from accident_lib.vlm.bill import in_dollars
from accident_lib.vlm.estimate import HOSTED_SECONDS, MOST_WITHOUT_BUDGET, Estimate
from accident_lib.vlm.model import Model
from accident_lib.vlm.prices import budget, may_cost_money, price_of


def moved(step: Step, steps: list[Step], folder: Path) -> Step:
    """Writing to `folder`, and reading from it the tables of `steps`."""
    names = {each.name for each in steps}
    places = {name: Path(step.parameters[name]).name for name in SET_BY_CHAIN & step.parameters.keys()}
    changed = {name: str(folder / place) for name, place in places.items() if place in names}
    return replace(step, parameters=step.parameters | changed)


def dry_run(steps: list[Step], verdict: str = "yes") -> Estimate:
    """The requests of these steps, if the model answers every yes-or-no question with `verdict`."""
    steps = steps[: max((number + 1 for number, step in enumerate(steps) if step.asks_a_model), default=0)]
    total = Estimate()
    with tempfile.TemporaryDirectory() as temporary:
        for step in steps:
            dry = {"ACCIDENT_DRY_RUN": verdict, "ACCIDENT_PROGRESS": "off", "ACCIDENT_BILL": os.devnull}
            with settings.overridden(dry if step.asks_a_model else {}):
                run_quietly(step.notebook, moved(step, steps, Path(temporary)).parameters)
            if step.asks_a_model:
                total += Estimate.of(Model.of(step.parameters), read_summary(step.table(Path(temporary)))["usage"])
    return total


def require_affordable(steps: list[Step]) -> None:
    """Without a BUDGET, an expensive run does not start. A model's trial may show that it is dearer than it seemed."""
    paid = [Model.of(step.parameters) for step in steps if step.is_served and may_cost_money(step.parameters["model"])]
    if not paid or budget() is not None:
        return
    estimate = dry_run(steps)
    estimate.require_affordable()
    untried = [model for model in paid if model.trial and not model.connection.findings().passed]
    if untried and estimate.requests:
        with suppress(NotAskedError):  # the stage itself says that the credit has run out
            for model in untried:
                model.connection.prepare(images=1)
        dry_run(steps).require_affordable()


def estimate_text(steps: list[Step]) -> str:
    """What `make estimate` prints. Stages that ask no model do run, and their work is cached for the run itself."""
    models = {step.parameters["model"]: Model.of(step.parameters) for step in steps if step.asks_a_model}
    if not models:
        return "This preset asks no model, so it sends nothing and costs nothing."
    estimates = {"expected": dry_run(steps)}
    with settings.overridden({"ACCIDENT_PROGRESS": "off"}):
        if (doubting := dry_run(steps, "no")).requests != estimates["expected"].requests:
            estimates["if every lead is denied"] = doubting
    prices = {name: price_of(name) for name, model in models.items() if model.backend == "server"}
    rows = {
        name: {
            "requests": f"{each.requests:,}",
            "already cached": f"{each.cache_hits:,}",
            "tokens in": f"{each.prompt_tokens:,}",
            "tokens out": f"{each.reply_tokens:,}",
            "upload (MB)": f"{each.upload_bytes / 1e6:,.1f}",
            "hours": f"{each.seconds / 3600:.2f}",
            "dollars": in_dollars(each.dollars) if any(price is not None for price in prices.values()) else "unknown",
        }
        for name, each in estimates.items()
    }
    lines = [pd.DataFrame(rows).to_string()]
    for name, price in prices.items():
        if price:
            lines.append(f"{name} costs ${price.prompt:g} a million tokens in, and ${price.reply:g} out.")
        else:
            lines.append(
                f'{name} is in no price list. If it is not your own, give PRICE="IN OUT" for a million tokens.'
            )
        if not models[name].connection.findings().passed:
            lines.append(
                f"It has not been tried, so tokens are counted as Qwen3-VL counts them, and a request takes "
                f"{HOSTED_SECONDS:g} s. After a run with LIMIT=1, both are the server's own."
            )
    dollars, cap = estimates["expected"].dollars, budget()
    if cap is None and dollars > MOST_WITHOUT_BUDGET:
        lines.append(f"Above {in_dollars(MOST_WITHOUT_BUDGET)}, the run needs a BUDGET.")
    elif cap is not None and dollars > cap:
        lines.append(f"BUDGET={cap:g} pays for at most {cap / dollars:.0%} of this.")
    return "\n".join(lines)
