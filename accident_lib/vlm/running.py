"""Running a recipe that asks a model, on all of a stage's clips."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from accident_lib import settings
from accident_lib.clips import Clip
from accident_lib.vlm.bill import current_bill
from accident_lib.vlm.estimate import Estimate
from accident_lib.vlm.model import Model
from accident_lib.vlm.prices import budget, may_cost_money, price_of
from accident_lib.vlm.session import show_exchanges

if TYPE_CHECKING:  # workers import this package, and start sooner without pandas
    import pandas as pd

    from accident_lib.predictions import Answer
    from accident_lib.stage import Stage

Recipe = Callable[[Clip, "Answer"], "Answer"]
CLIP_TOKENS = 5000, 300  # in and out: roughly a clip of `focus`
SHARE_UNDER_WAY = 0.2  # of a budget


def clips_at_once(model: Model) -> int:
    """Those at the server, and as many as the workers can prepare meanwhile.

    Under a small budget there are fewer, or it would run out with many clips half done.
    """
    if model.backend == "transformers":
        return 0
    most = settings.concurrency() + settings.cores()
    price = price_of(model.name) if budget() else None
    if not price or not any(price):
        return most
    left = (budget() or 0) - current_bill().totals["dollars"]
    return max(1, min(most, int(SHARE_UNDER_WAY * left / price.of(*CLIP_TOKENS))))


def require_affordable(stage: "Stage", model: Model, recipe: Recipe) -> None:
    """In a notebook that runs on its own. A chain has already priced all of its stages together."""
    from accident_lib.stage import usage_of

    if model.backend != "server" or budget() is not None or settings.in_chain():
        return
    if not may_cost_money(model.name):
        return
    with settings.overridden({"ACCIDENT_DRY_RUN": "yes"}):
        answers = {clip.path: recipe(clip, stage.before[clip.path]) for clip in stage.clips if not clip.problem}
    Estimate.of(model, usage_of(answers)).require_affordable()


def until(max_hours: float, recipe: Recipe) -> Recipe:
    """The recipe, but with no new request once the run is this old."""
    deadline = float(settings.variable("ACCIDENT_STARTED") or time.time()) + 3600 * max_hours

    def timely(clip: Clip, before: "Answer") -> "Answer":
        if time.time() > deadline:
            current_bill().closed = f"not asked, as max_hours = {max_hours:g} had passed"
        return recipe(clip, before)

    return timely


def try_on(clip: Clip, stage: "Stage", model: Model, recipe: Recipe) -> None:
    """In a notebook: run the recipe on one clip, and show what the model saw and said.

    Nobody watches a chain, so there the clip waits for its turn, and is shown once all are done.
    """

    def show(answer: "Answer") -> None:
        show_exchanges(clip, answer)
        print(f"{clip.path}: {stage.before[clip.path].values} → {answer.values}, {answer.status}")

    if settings.in_chain():
        stage.when_done.append(lambda: show(stage.after[clip.path]))
        return
    current_bill(reopen=True)
    model.connection.start_afresh()
    show(stage.attempt(recipe, clip))


def run_stage(stage: "Stage", model: Model, recipe: Recipe, max_hours: float = 0, **options: Any) -> "pd.DataFrame":
    """`stage.run`, with the model's bill, limits and notes. `options` go to `stage.run`."""
    bill = current_bill(reopen=True)
    require_affordable(stage, model, recipe)
    model.connection.start_afresh()
    stage.smoke_test |= model.is_stand_in
    stage.note_sources.append(model.connection.in_words)
    progress = bill.in_brief if model.backend == "server" else None
    return stage.run(
        until(max_hours, recipe) if max_hours else recipe, clips_at_once(model), progress=progress, **options
    )
