import json
import sqlite3
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from footage import clock, recording

from accident_lib import vlm
from accident_lib.cache import Store
from accident_lib.clips import Clip, load_clip
from accident_lib.devtools.fake_server import scripted_server
from accident_lib.errors import ClipError, NoServerError, RunError
from accident_lib.pipeline.vllm_server import free_port
from accident_lib.vlm.frames import FrameSpec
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
