import json
import math
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from accident_lib import TYPES
from accident_lib.vlm.replies import choice_probabilities, read_box, read_point, read_time, read_type, read_yes


@pytest.mark.parametrize(
    "reply",
    [
        '{"accident_time": 5.2, "center_x": 0.25, "center_y": 0.75, "type": "t-bone"}',
        'Sure:\n```json\n[\n {"accident_time": "5.2s", "point_2d": [250, 750], "type": "T-Bone"}\n]\n```\nAt time: 9',
        "{'accident_time': '00:05.2', 'bbox_2d': [200, 700, 300, 800], 'type': 'T bone collision'}",
        '<think>{"accident_time": 1}</think>{"accident_time": 5.2 seconds, "point": [[250, 750]], "type": "t_bone"}',
        "**accident_time**: 5.2\n**point**: (0.25, 0.75)\n**type**: t-bone",
    ],
)
def test_what_models_really_answer(reply):
    assert (read_time(reply, 10), read_point(reply), read_type(reply)) == (5.2, (0.25, 0.75), "t-bone")


@pytest.mark.parametrize("value", ["-1", "NaN", "null", "Infinity", "1e999", '"unknown"', "1001", "true", "[]"])
def test_unsure_and_impossible_values_are_no_answer(value):
    assert read_time(f'{{"accident_time": {value}}}', 30) is None
    assert read_point(f'{{"center_x": {value}, "center_y": 0.5}}') is None
    assert read_point(f'{{"point": [500, {value}]}}') is None
    assert read_box(f'{{"bbox_2d": [0, 0, 500, {value}]}}') is None


def test_other_replies():
    assert read_type('{"type": "single-vehicle"}') == "single"
    assert read_point('{"center_x": 450, "center_y": 620}') is None
    assert read_point("```json\n[250, 750]\n```") == (0.25, 0.75)
    assert read_time('{"accident_time": 1', 30) is None  # cut off, perhaps from 12
    assert [read_yes(f'{{"collision": {value}}}', "collision") for value in ('"Yes"', "false", '"maybe"')] == [
        True,
        False,
        None,
    ]


@given(
    st.floats(0, 30),
    st.integers(2, 1000),
    st.integers(0, 1000),
    st.sampled_from(TYPES),
    st.sampled_from([None, 2]),
    st.booleans(),
)
def test_any_valid_reply_reads_back(time, x, y, kind, indent, fenced):
    text = json.dumps({"type": kind.title(), "point": [x, y], "accident_time": time}, indent=indent)
    text = f"```json\n[{text}]\n```" if fenced else text
    assert (read_time(text, 30), read_point(text), read_type(text)) == (time, (x / 1000, y / 1000), kind)


PIECES = ['"accident_time":', '"point":', "bbox_2d=", '"type":', '"single"', "t-bon", "999", "```", *"[]{},\"' -.e:10"]


@given(st.lists(st.sampled_from(PIECES)))
@example(['"type":', '"single"'])
@example(['"type":', "t-bon"])
def test_junk_gives_nothing_or_a_value_in_range(pieces):
    text = "".join(pieces)
    assert 0 <= (read_time(text, 30) or 0) <= 30
    assert all(0 <= value <= 1 for value in (*(read_point(text) or ()), *(read_box(text) or ())))
    spelled = [name for name in TYPES if name.replace("-", "") in re.sub("[^a-z]", "", text)]
    assert read_type(text) in (None, *spelled)


def token(text, **others):
    return text, {name: math.log(probability) for name, probability in others.items()}


def test_probabilities_are_renormalised_and_follow_a_shared_first_token():
    tokens = [
        token('{"type": "'),
        token("s", s=0.4, rear=0.1, The=0.5),
        token("ingle", ingle=0.75, ides=0.25),
        token('"}'),
    ]
    expected = dict.fromkeys(TYPES, 0) | {"rear-end": 0.2, "single": 0.6, "sideswipe": 0.2}
    assert choice_probabilities(tokens, "type", TYPES) == pytest.approx(expected)


def test_probabilities_when_the_quote_is_part_of_the_token():
    tokens = [token('{"collision":'), token(' "no', **{' "no': 0.6, ' "yes': 0.2}), token('"}')]
    assert choice_probabilities(tokens, "collision", ["yes", "no"]) == pytest.approx({"yes": 0.25, "no": 0.75})
    assert choice_probabilities([], "collision", ["yes", "no"]) is None


def test_an_unchosen_s_is_sideswipe_where_single_is_one_token():
    tokens = [token('{"type": "'), token("t", t=0.36, s=0.34, single=0.30), token('-bone"}')]
    expected = dict.fromkeys(TYPES, 0) | {"t-bone": 0.36, "sideswipe": 0.34, "single": 0.30}
    assert choice_probabilities(tokens, "type", TYPES) == pytest.approx(expected)
