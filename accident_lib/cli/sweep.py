"""`make sweep`."""

import re

from accident_lib.analysis.export import print_figures
from accident_lib.analysis.sweeps import Sweep
from accident_lib.cli.invocation import Invocation
from accident_lib.pipeline.overrides import parse_yaml
from accident_lib.pipeline.summary import bill_lines
from accident_lib.pipeline.sweeping import run_sweep


def sweep(given: Invocation) -> None:
    parameter = given.required("VARY", "a parameter's name, such as reach or motion.powers.spin")
    text = given.required("VALUES", 'the values to try, such as "30 40 50"')
    is_list = text.lstrip().startswith("[")
    values = (
        parse_yaml(text, "VALUES")
        if is_list
        else [parse_yaml(word, "VALUES") for word in re.split(r",?\s+", text.strip())]
    )
    out = given.out(f"sweep_{parameter}")
    chosen = Sweep(given.preset(), parameter, values)
    run_sweep(chosen, given.overrides_with_data(), out, given.executor, given.text("LABELS"), given.metric)
    print_figures(out)
    for line in bill_lines(out):
        print(line)
