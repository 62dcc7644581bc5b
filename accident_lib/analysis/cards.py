"""What the report says of a clip: the data of its cards, one for the answer and one for each other event."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from accident_lib.analysis.runs import Run
from accident_lib.pipeline.events import EventRule, was_searched
from accident_lib.predictions import Answer, as_cell

FACTS = {"scene_layout": "Layout", "weather": "Weather", "day_time": "Light", "quality": "Quality"}
MOST_REPLIES, REPLY_LETTERS = 6, 300  # the trace has the rest
MOST_CANDIDATES = 30  # besides the events. With all those of an hour, its reels would be half the recording

Card = dict[str, Any]
ClipData = dict[str, Any]  # what a clip's cards share, with the cards themselves under "cards"


def shortened(reply: str) -> str:
    return reply if len(reply) <= REPLY_LETTERS else f"{reply[:REPLY_LETTERS]}… (the trace has the rest)"


def cards_of(answer: Answer, rule: EventRule | None) -> list[Card]:
    """The answer's card is first. It stands for the event at its time, if there is one."""
    own: Card = {"answer": answer.values, "box": answer.box, "confidence": answer.evidence.get("confidence")}
    if rule is None or not was_searched(answer):
        return [own]
    events = rule.events(answer)
    near = [event for event in events if abs(event.time - answer.time) <= rule.gap]
    answered = min(near, key=lambda event: abs(event.time - answer.time), default=None)
    cards = [own]
    own["event"] = 0  # counted from 1
    for number, event in enumerate(events, 1):
        if event is answered:
            own.update(event=number, confidence=event.confidence)
        else:
            cards.append({"answer": event[:4], "box": event.box, "confidence": event.confidence, "event": number})
    return cards


def clip_data(key: str, path: str, run: Run, stages: Sequence[Run], facts: Mapping[str, Any]) -> ClipData:
    answer = run.answers[key]
    said = [stage.answers.get(key) for stage in stages]
    cards = cards_of(answer, EventRule.of(run.summary))
    events = sum(bool(card.get("event")) for card in cards)
    candidates = answer.evidence.get("candidates", [])[: MOST_CANDIDATES + events]
    replies = [
        [stage.name, shortened(exchange["reply"])]
        for stage, each in zip(stages, said)
        for exchange in (each.trace.get("exchanges", []) if each else [])[-MOST_REPLIES:]
    ]
    return {
        "path": path,
        "cell": as_cell(path),
        "cards": cards,
        "events": events,
        "status": answer.status,
        "fell_back": answer.fell_back,
        "stages": [each and each.values for each in said],
        "candidates": [
            [round(each["time"], 4), round(each.get("confidence", each.get("probability", 0)), 3)]
            for each in candidates
        ],
        "replies": replies,
        "duration": facts["duration"] if facts["duration"] > 0 else None,
        "facts": {
            title: facts[name].replace("_", " ").lower() for name, title in FACTS.items() if pd.notna(facts[name])
        },
    }


def moments_of(data: ClipData) -> list[float]:
    """The seconds that the player can jump to."""
    answers = [card["answer"][0] for card in data["cards"]]
    return [*answers, *data.get("crashes", []), *(time for time, _ in data["candidates"])]
