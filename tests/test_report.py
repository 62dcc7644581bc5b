import shutil

import pandas as pd
import pytest
from conftest import make
from test_analysis import finished, labelled

from accident_lib.analysis.report import write_report
from accident_lib.clips import load_clip
from accident_lib.tables import ANSWER_COLUMNS
from accident_lib.vlm.frames import FrameSpec

MARKUP = "</script><img src=x onerror=alert(1)> {{ 1 }} &amp;"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """It must raise no error and ask for nothing but local files."""
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert not errors and all(url.startswith(("file:", "data:")) for url in requests)


def names(page):
    return page.locator("article h2").all_inner_texts()


def test_a_card_loops_the_answers_moment_and_the_true_one(page, drawn, tmp_path):
    exchange = {"shots": FrameSpec([0], (64, 36)).record(), "prompt": "", "reply": MARKUP, "usage": {}}
    answer = {"status": MARKUP, "trace": {"exchanges": [exchange]}}
    run = finished(
        tmp_path / "<b>run", "vlm", drawn / "metadata-real.csv", 2.5, [MARKUP], smoke_test=True, answer=answer
    )
    make("report", RUNS=run)
    page.goto((run / "report.html").as_uri())
    page.fill("#search", "head-on")

    assert page.inner_text("h1") == "<b>run (smoke test)" and names(page) == ["real_videos/head-on.mp4"]
    assert page.locator("tbody th").all_inner_texts()[-2:] == ["23_type_rule", "truth"]
    page.wait_for_function("document.querySelector('video').currentTime > 0")
    assert page.evaluate("document.querySelector('video').loop")
    answered = page.get_attribute("video", "src")
    page.click("text=Show the true moment")
    page.wait_for_selector(f"video[src]:not([src='{answered}'])")
    assert load_clip(run / page.get_attribute("video", "src")).duration == 3

    assert page.locator("img").count() == 0
    for place in (".note", "p.bad", "details p"):
        assert MARKUP in "".join(page.locator(place).all_text_contents())
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_true_moment_at_the_edge_of_the_excerpt_gets_its_own_and_notes_name_their_run(page, drawn, tmp_path):
    table = drawn / "metadata-real.csv"
    near = finished(tmp_path / "near", "vlm", table, 1.4, ["first note"], limit=1)
    other = finished(tmp_path / "other", "vlm", table, 0.0, ["second note"], limit=1)
    make("report", RUNS=f"{near} {other}")
    page.goto((near / "report.html").as_uri())

    assert page.locator("text=Show the true moment").count() == 1
    assert {"near: first note", "other: second note"} <= set(page.locator(".note").all_inner_texts())


def test_excerpts_are_cut_once_and_outdated_ones_go(drawn, tmp_path):
    def excerpts(late):
        write_report(finished(tmp_path, "vlm", drawn / "metadata-real.csv", late, limit=2))
        return {file.name: file.stat().st_mtime_ns for file in tmp_path.glob("report_files/**/*.*")}

    first = excerpts(0.0)
    assert len(first) == 6  # for each clip an excerpt, a reel and its script
    assert excerpts(0.0) == first
    assert len(moved := excerpts(-0.5)) == 6 and not moved.keys() & first.keys()


def test_2027_clips_without_videos_sort_filter_and_draw_only_what_is_near(page, tmp_path):
    labels = labelled(tmp_path, 2027)
    table = pd.read_csv(labels)
    table.loc[1234, "accident_time"] += 9
    table[["path", *ANSWER_COLUMNS]].to_csv(tmp_path / "theirs.csv", index=False)
    make("report", RUNS=tmp_path / "theirs.csv", LABELS=labels, OUT=tmp_path)
    page.goto((tmp_path / "report.html").as_uri())

    assert page.inner_text("#count") == "2,027 of 2,027 clips" and len(names(page)) == 24
    assert names(page)[0] == "videos/1234.mp4" and page.locator(".caption").first.inner_text() == "no video"
    page.keyboard.press("End")
    page.wait_for_selector("article:nth-child(25)")
    page.evaluate("document.getElementById('more').focus({preventScroll: true})")
    drawn = len(names(page))
    page.keyboard.press("Enter")
    assert page.locator("article:focus h2").inner_text() == names(page)[drawn]
    page.select_option("#sort", "Longest")
    assert names(page)[0] == table["path"][table["duration"].idxmax()]
    page.select_option("select[name=Layout]", "highway")
    assert page.inner_text("#count").startswith(f"{(table['scene_layout'] == 'highway').sum():,} of")
    page.select_option("select[name=Layout]", "")
    page.select_option("select[name=Outcome]", "wrong time")
    assert names(page) == ["videos/1234.mp4"]
    assert page.locator("td.bad").all_inner_texts() == [f"{table['accident_time'][1234]:.2f} s"]


def test_someone_elses_file_needs_no_labels_and_takes_its_videos_from_data(page, drawn, tmp_path):
    shutil.copy(drawn / "real_videos/single.mp4", tmp_path / "good.mp4")
    (tmp_path / "broken.mp4").write_text("not a video")
    rows = [[name, 2.0, 0.5, 0.5, "single"] for name in ("good.mp4", "broken.mp4")]
    pd.DataFrame(rows, columns=["path", *ANSWER_COLUMNS]).to_csv(tmp_path / "theirs.csv", index=False)
    make("report", PRED=tmp_path / "theirs.csv", DATA=tmp_path, OUT=tmp_path / "out")
    page.goto((tmp_path / "out/report.html").as_uri())

    assert "No scores" in page.inner_text("header") and "Worst first" not in page.inner_text("#sort")
    assert page.locator("article video").count() == 1 and page.locator(".caption", has_text="unreadable").count() == 1


def test_after_the_videos_move_the_excerpts_stay_and_the_loss_of_the_labels_is_said(drawn, tmp_path):
    data = shutil.copytree(drawn, tmp_path / "data")
    run = finished(tmp_path / "run", "vlm", data / "metadata-real.csv", limit=2)
    write_report(run)
    excerpts = sorted(run.glob("report_files/**/*.*"))
    data.rename(tmp_path / "moved")
    printed = make("report", RUNS=run)
    assert "2 videos have moved" in printed and "nor any labels" in printed
    assert sorted(run.glob("report_files/**/*.*")) == excerpts
    assert excerpts[0].name in (run / "report.html").read_text()
    assert "moved" not in make("report", RUNS=run, DATA=tmp_path / "moved")
