"""One cached interface to vision-language models, whichever back end runs them.

A stage names a `Model`, asks it about each clip in a `Session`, and goes through all clips with `run_stage`.
docs/library.md maps the modules.
"""

from accident_lib.vlm.model import Model
from accident_lib.vlm.running import run_stage, try_on
from accident_lib.vlm.schemas import TYPE_SCHEMA, YES_OR_NO, Schema, coordinates, fields, fill, number, optional
from accident_lib.vlm.session import Reply, Session, show_exchanges

__all__ = [
    "TYPE_SCHEMA",
    "YES_OR_NO",
    "Model",
    "Reply",
    "Schema",
    "Session",
    "coordinates",
    "fields",
    "fill",
    "number",
    "optional",
    "run_stage",
    "show_exchanges",
    "try_on",
]
