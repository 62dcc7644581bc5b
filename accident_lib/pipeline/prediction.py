"""One clip's answer as `predict` gives it: in numbers, in words and as a picture."""

import os
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from accident_lib import settings
from accident_lib.errors import RunError
from accident_lib.pipeline.events import Event, clock_time
from accident_lib.predictions import Answer

if TYPE_CHECKING:
    from accident_lib.clips import Clip


def in_words(answer: Answer, events: Sequence[Event] | None = None) -> str:
    """`events` is None if the clip was not searched for any.

    >>> in_words(Answer(3.8, 0.561, 0.26, "single", evidence={"confidence": 0.987}))
    'single-vehicle collision at 3.80 s, 56% across and 26% down the frame (confidence 0.99).'
    """
    kind = "single-vehicle" if answer.type == "single" else answer.type
    words = f"{kind} collision at {answer.time:.2f} s, {answer.x:.0%} across and {answer.y:.0%} down the frame"
    problems = "; ".join(problem.message for problem in answer.problems)
    if answer.is_guess:
        return f"{problems or 'no stage has answered'}. Its row is only a guess."
    details = [f"confidence {answer.evidence['confidence']:.2f}"] if "confidence" in answer.evidence else []
    details += [problems] if problems else []
    words += f" ({'; '.join(details)})." if details else "."
    if events is None or (len(events) == 1 and abs(events[0].time - answer.time) < 1):
        return words
    if not events:
        return f"probably no crash. Its row is only a best guess: a {words}"
    listed = "".join(f"\n  {event.in_words()}" for event in events)
    return f"{len(events)} probable crash{'es' * (len(events) > 1)}:{listed}\n  Its row holds a {words}"


@dataclass(frozen=True, repr=False)
class Prediction:
    time: float  # seconds from the first frame to first contact
    x: float  # 0-1, across the frame
    y: float  # 0-1, down the frame
    type: str
    confidence: float | None  # 0-1, that the clip holds a crash at all; None if no stage judges that
    is_guess: bool  # nothing was found, and the values above are the fallback answer
    events: list[Event] | None  # each probable crash, in order of time; None if no stage judges that
    answer: Answer  # with its status, candidates and trace
    clip: "Clip"
    notes: list[str]

    @classmethod
    def of(cls, answer: Answer, events: list[Event] | None, clip: "Clip", notes: list[str]) -> "Prediction":
        time, x, y, kind = answer.values
        return cls(time, x, y, kind, answer.evidence.get("confidence"), answer.is_guess, events, answer, clip, notes)

    def picture(self) -> np.ndarray:
        """The RGB frame of the collision, with a ring around its place."""
        from accident_lib.pictures import labelled, ringed

        image = self.clip.picture(self.time)
        if self.is_guess:
            return labelled(image, "no collision found")
        return labelled(ringed(image, self.x, self.y), self._caption())

    def _caption(self) -> str:
        return f"{'only a best guess: ' * (self.events == [])}{clock_time(self.time)} {self.type}"

    def save(self, file: str | os.PathLike[str]) -> Path:
        """Write an MP4 file of the seconds around each event. Without events it shows the best guess, and says so."""
        from accident_lib.pipeline.highlights import write_highlights

        if self.is_guess:
            raise RunError(f"{self.clip.path} shows no sign of a collision, so there is nothing to save.")
        captioned = [(event, event.in_words()) for event in self.events or []]
        best = Event(self.time, self.x, self.y, self.type, self.confidence or 0.0, ())
        write_highlights(settings.resolve(file), self.clip, captioned or [(best, self._caption())])
        return settings.resolve(file)

    def __repr__(self) -> str:
        return "\n".join(
            [f"{self.clip.path}: {in_words(self.answer, self.events)}", *(f"Note: {note}" for note in self.notes)]
        )

    def _repr_html_(self) -> str:
        from accident_lib.pictures import to_jpeg

        words = f'<p style="white-space: pre-wrap">{escape(repr(self))}</p>'
        if not os.path.exists(self.clip.file):
            return words
        jpeg = b64encode(to_jpeg(self.picture())).decode()
        return f'{words}<img src="data:image/jpeg;base64,{jpeg}" alt="The frame of the answer" style="max-width: 100%">'
