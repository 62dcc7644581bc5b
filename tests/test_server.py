import json
import sqlite3
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from footage import SERVED, clock, competition, images_of, recording, run_stages

from accident_lib import vlm
from accident_lib.cache import Store
from accident_lib.clips import Clip, load_clip
from accident_lib.devtools.fake_server import scripted_server, texts_of, trial_reply
from accident_lib.errors import ClipError, NoServerError, RunError
from accident_lib.pipeline.vllm_server import free_port
from accident_lib.vlm import sender, trial
from accident_lib.vlm.frames import FrameSpec
from accident_lib.vlm.replies import AXES
from accident_lib.workers import for_each

SCHEMA = vlm.fields(accident_time=vlm.number(0, 1))


@pytest.fixture
def clip(tmp_path):
    return load_clip(clock(tmp_path / "clip.mp4", 2))


@pytest.fixture
def serve(monkeypatch):
    with ExitStack() as servers:

        def start(script, **options):
            bodies = []
            endpoint = servers.enter_context(scripted_server(recording(script, bodies), **options))
            monkeypatch.setenv("ENDPOINT", endpoint)
            return bodies, endpoint

        yield start


def ask(clip, name="m", prompt="When?", frame=0):
    return vlm.Session(vlm.Model(name, "server", 1000, 16, True), clip).ask(
        FrameSpec([frame], clip.size), prompt, SCHEMA
    )


def test_a_request_is_greedy_constrained_and_ends_with_the_question(clip, serve):
    bodies, _ = serve(lambda _: "fine")
    assert ask(clip).text == "fine"
    assert (bodies[0]["temperature"], bodies[0]["response_format"]["json_schema"]["schema"]) == (0, SCHEMA)
    assert bodies[0]["messages"][0]["content"][-1]["text"].strip() == "When?"


def test_a_hit_needs_no_server_and_no_video_and_any_change_misses(clip, serve, monkeypatch, tmp_path):
    serve(lambda _: "fine")
    ask(clip)
    monkeypatch.delenv("ENDPOINT")
    other = load_clip(clock(tmp_path / "clip.mp4", 3))
    (tmp_path / "clip.mp4").unlink()
    assert ask(clip).text == "fine"
    for change in ({"name": "other"}, {"prompt": "Where?"}, {"frame": 1}, {"clip": other}):
        with pytest.raises(NoServerError):
            ask(**{"clip": clip} | change)


@pytest.mark.parametrize("trouble", [(429, "slow down"), (503, "restarting"), (0, ""), (200, "<html>"), "stall"])
def test_passing_trouble_is_retried(trouble, clip, serve, monkeypatch):
    monkeypatch.setenv("TIMEOUT", "2")
    over = threading.Event()
    bodies, _ = serve(
        lambda _: "fine" if len(bodies) > 1 else (over.wait(), "late")[1] if trouble == "stall" else trouble
    )
    try:
        assert ask(clip).text == "fine"
    finally:
        over.set()


@pytest.mark.parametrize(
    ("trouble", "error"),
    [((500, "down"), RunError), ((200, "{}"), RunError), ((400, "too long"), ClipError), ("", ClipError)],
)
def test_lasting_trouble_is_an_error_and_is_not_cached(trouble, error, clip, serve, monkeypatch):
    monkeypatch.setenv("RETRIES", "1")
    serve(lambda _: trouble)
    with pytest.raises(error):
        ask(clip)
    serve(lambda _: "fine")
    assert ask(clip).text == "fine"


def test_a_wrong_key_model_or_url_stops_at_once(clip, serve, monkeypatch):
    bodies, endpoint = serve(lambda _: "fine", models=["m"], key="the-right-key")
    monkeypatch.setenv("OPENAI_API_KEY", "the-wrong-key")
    with pytest.raises(RunError, match="refused the key"):
        ask(clip)
    monkeypatch.setenv("OPENAI_API_KEY", "the-right-key")
    with pytest.raises(RunError, match="serves m, not other"):
        ask(clip, name="other")
    for url, cause in (
        (endpoint[:-3], "ends in /v1"),
        (f"http://me:secret@127.0.0.1:{free_port()}/v1", "Check ENDPOINT"),
    ):
        monkeypatch.setenv("ENDPOINT", url)
        with pytest.raises(RunError, match=cause) as raised:
            ask(clip)
        assert "secret" not in str(raised.value)
    assert not bodies


def test_each_model_goes_to_the_endpoint_that_has_it(clip, serve, monkeypatch):
    endpoints = [serve(lambda _, name=name: name, models=[name])[1] for name in "ab"]
    monkeypatch.setenv("ENDPOINT", " ".join(endpoints))
    assert [ask(clip, name).text for name in "ba"] == ["b", "a"]


def test_a_local_model_is_known_by_its_contents(clip, serve, tmp_path):
    bodies, _ = serve(lambda _: "fine")
    (tmp_path / "model").mkdir()
    for weights, requests in (("first", 1), ("first", 1), ("other", 2)):
        (tmp_path / "model/weights").write_text(weights)
        ask(clip, str(tmp_path / "model"))
        assert len(bodies) == requests


def test_an_echoed_key_is_removed(clip, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    serve(lambda body: (400, "bad sk-very-secret") if "Fail" in json.dumps(body) else "your key is sk-very-secret")
    assert ask(clip).text == "your key is ***"
    with pytest.raises(ClipError, match=r"bad \*\*\*"):
        ask(clip, prompt="Fail")


def test_requests_run_concurrently(clip, serve):
    together = threading.Barrier(8, timeout=60)
    serve(lambda _: str(together.wait()))
    replies = for_each(lambda frame: ask(clip, frame=frame).text, range(8), "test", at_once=8)
    assert sorted(text for _, text in replies) == list("01234567")


def test_a_reply_cache_of_format_1_still_answers(tmp_path):
    """The key and the row are as format 1 wrote them. Never regenerate them: migrate instead."""
    (tmp_path / "cache").mkdir()
    row = (
        "7f9d6e7bafe3bc60a3c16e8a91eb00024767448adf31176bc90e5bdfff6760ad",
        '{"text": "stored", "tokens": [], "usage": {"prompt_tokens": 1, "reply_tokens": 1}}',
    )
    with sqlite3.connect(tmp_path / "cache/replies.sqlite") as database:
        database.executescript(
            "PRAGMA user_version = 1; CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT NOT NULL)"
        )
        database.execute("INSERT INTO entries VALUES (?, ?)", row)
    assert ask(Clip("", 192, 108, 1.0, np.zeros(1), digest="abc")).text == "stored"


def test_a_damaged_cache_is_not_blamed_on_a_full_disk(tmp_path):
    (tmp_path / "store.sqlite").write_text("not a database" * 100)
    with pytest.raises(RunError, match="The file is damaged"):
        Store(tmp_path / "store.sqlite")


def test_a_later_format_and_a_full_cache_are_explained(tmp_path):
    full = Store(tmp_path / "store.sqlite")
    full.put("kept", 1)
    full.database.execute("PRAGMA max_page_count = 1")  # SQLite then fails as it does on a full disk
    with pytest.raises(RunError, match="disk is full"):
        full.put("lost", "x" * 100_000)
    assert (full.get("kept"), full.get("lost")) == (1, None)
    full.database.execute("PRAGMA user_version = 99")
    with pytest.raises(RunError, match="format 99"):
        Store(tmp_path / "store.sqlite")


def refusing(field, status=400, named=True):
    """A server that refuses requests with a field, and names it or not."""
    reason = json.dumps({"error": {"message": f"Unsupported parameter: '{field}'" if named else "Bad request"}})
    return lambda body: (status, reason) if field in body else trial_reply(body) or "fine"


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("field", ["logprobs", "max_tokens", "temperature", "response_format"])
def test_a_refused_field_is_left_out_and_nothing_else_is(field, named, clip, serve):
    bodies, _ = serve(refusing(field, 403 if field == "logprobs" else 400, named), passes_trial=False)
    assert ask(clip).text == "fine"
    assert {"logprobs", "max_tokens", "temperature", "response_format"} - bodies[-1].keys() == {field}
    assert ("max_completion_tokens" in bodies[-1]) == (field == "max_tokens")
    bodies.clear()
    assert ask(clip, prompt="Again?").text == "fine" and len(bodies) == 1


def test_a_limit_on_images_thins_the_frames_and_is_remembered(clip, serve, monkeypatch):
    too_many = (400, "At most 10 image(s) may be provided in one request, and you sent 20.")
    bodies, _ = serve(lambda body: too_many if len(images_of(body)) > 10 else "fine")
    for _ in range(2):
        session = vlm.Session(vlm.Model("m", "server"), clip)
        sent = session.ask(FrameSpec(range(20), clip.size), "When?", SCHEMA).frames.indices
        assert (len(sent), sent[0], sent[-1], len(bodies)) == (10, 0, 19, 2) and "refitted_from" in session.exchanges[0]
        monkeypatch.delenv("ENDPOINT", raising=False)


def test_a_server_that_refuses_everything_stops_the_run_at_the_trial(serve, tmp_path):
    bodies, _ = serve(lambda _: (400, "This model does not see."), passes_trial=False)
    with pytest.raises(RunError, match=r"failed its trial.*does not see(?s:.*)MODEL takes images"):
        run_stages(competition(tmp_path / "data", ["highway"] * 20, 1), tmp_path, ["stage1_scan"], **SERVED)
    assert len(bodies) <= 7 and all(trial_reply(body) for body in bodies)


def test_a_server_that_refuses_every_real_request_stops_it_soon_and_names_the_setting(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("CONCURRENCY", "1")
    bodies, _ = serve(lambda _: (413, "nginx"))
    with pytest.raises(RunError, match="None of the first 5 clips.*Lower longest_side"):
        run_stages(competition(tmp_path / "data", ["highway"] * 40, 1), tmp_path, ["stage1_scan"], **SERVED)
    assert len(bodies) < 10


def ending(finish, text=""):
    return 200, json.dumps({"choices": [{"message": {"content": text}, "finish_reason": finish}]})


@pytest.mark.parametrize(
    ("trouble", "reason", "requests"),
    [
        ((403, "Your input was flagged"), "moderation", 1),
        ((403, "Forbidden"), "Forbidden", 1),
        (ending("content_filter"), "moderation", 1),
        (ending("length", '{"accident_time": 0'), "cut off", 2),
        ((500, "CUDA out of memory"), "Lower CONCURRENCY", 1),
    ],
)
def test_one_bad_request_costs_only_itself_on_every_run(trouble, reason, requests, clip, serve):
    bodies, _ = serve(lambda body: trouble if "Bad" in texts_of(body)[-1] else "fine")
    with pytest.raises(ClipError, match=reason):
        ask(clip, prompt="Bad")
    assert len(bodies) == requests and ask(clip).text == "fine"
    with pytest.raises(ClipError, match=reason):
        ask(clip, prompt="Bad")


def test_a_model_that_thinks_gets_room_to(clip, serve):
    bodies, _ = serve(lambda body: ending("length") if body["max_tokens"] < 1000 else "fine")
    assert [ask(clip, frame=frame).text for frame in (0, 1)] == ["fine"] * 2 and len(bodies) == 3


def test_a_long_retry_after_is_waited_out_visibly(clip, serve, monkeypatch, capsys):
    waits = []
    monkeypatch.setattr(sender, "time", SimpleNamespace(sleep=waits.append, monotonic=time.monotonic))
    bodies, _ = serve(lambda _: "fine" if len(bodies) > 1 else (429, "slow down", {"Retry-After": "600"}))
    assert ask(clip).text == "fine"
    assert max(waits) == pytest.approx(600, abs=5) and "wait 600 s" in capsys.readouterr().err


@pytest.mark.parametrize("axes", AXES)
def test_coordinates_are_read_as_the_trial_showed_them_to_be_written(axes, clip, serve, monkeypatch):
    def point_at_magenta_or_a_quarter(body):
        [image, *_] = images_of(body)
        corners = np.array(trial.SQUARE if trial_reply(body) else (0.1, 0.6, 0.4, 0.9)).reshape(2, 2)
        corners = (corners * (image.shape[1::-1] if "pixels" in axes else 1000))[:, :: -1 if "first" in axes else 1]
        return json.dumps({"bbox_2d": corners.round().ravel().tolist()})

    serve(point_at_magenta_or_a_quarter, passes_trial=False)
    for _ in range(2):
        assert ask(clip).point() == pytest.approx((0.25, 0.75), abs=0.01)
        monkeypatch.delenv("ENDPOINT", raising=False)


def test_the_users_fields_reach_the_request_and_its_key(clip, serve):
    bodies, _ = serve(lambda _: "fine")
    for request in ({}, {"reasoning_effort": "low", "temperature": None}):
        vlm.Session(vlm.Model("m", "server", request=request), clip).ask(FrameSpec([0], clip.size), "When?", SCHEMA)
    assert bodies[1]["reasoning_effort"] == "low" and bodies[0].keys() - bodies[1].keys() == {"temperature"}


@pytest.mark.parametrize("listed", ["models/m", "m:latest"])
def test_a_name_is_found_as_gemini_and_ollama_list_it(listed, clip, serve):
    bodies, _ = serve(lambda _: "fine", models=[listed])
    assert ask(clip).text == "fine" and bodies[0]["model"] == "m"
