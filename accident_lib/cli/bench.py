"""`make bench`."""

from functools import reduce

from accident_lib import settings
from accident_lib.cli.invocation import Invocation
from accident_lib.dataset import find_dataset
from accident_lib.devtools import speed
from accident_lib.files import write_text
from accident_lib.pipeline.overrides import merged


def bench(given: Invocation) -> None:
    data = given.text("DATA")
    dataset = find_dataset(data, given.text("SPLIT"), settings.count("LIMIT", 40)) if data else None
    table = speed.measure(
        presets=given.text("PRESET", "baseline motion vlm winner focus").split(),
        dataset=dataset,
        overrides=reduce(merged, given.overrides()),
        with_studies=not given.text("PRESET"),
        against=settings.resolve(given.text("AGAINST")) if given.text("AGAINST") else None,
    )
    file = given.out("bench") / "bench.csv"
    write_text(file, table.to_csv())
    print(table.to_string(na_rep="", float_format=lambda value: f"{value:.3g}" if value < 100 else f"{value:.0f}"))
    print(f"Saved as {file}")
