"""One cached interface to vision-language models, whichever back end runs them.

`model` names one, `session` asks it about a clip, `frames` describes what it is shown, `schemas` what it may answer,
and `replies` reads what it said. `winner` and `focus` hold those methods' small rules.
"""

from accident_lib.vlm.model import Model
from accident_lib.vlm.schemas import TYPE_SCHEMA, Schema, coordinates, fields, fill, number
from accident_lib.vlm.session import Reply, Session, show_exchanges

__all__ = [
    "TYPE_SCHEMA",
    "Model",
    "Reply",
    "Schema",
    "Session",
    "coordinates",
    "fields",
    "fill",
    "number",
    "show_exchanges",
]
