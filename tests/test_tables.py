import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accident_lib import TYPES, tables
from accident_lib.errors import RunError
from accident_lib.pipeline.scoring import score_file
from accident_lib.predictions import COLUMNS, Answer, check_submission, read_predictions, to_table, write_predictions
from accident_lib.tables import read_answers

CLEAN = "path,accident_time,center_x,center_y,type\nvideos/a.mp4,1.5,0.25,0.75,t-bone\nvideos/-b.mp4,12,0,1,single\n"
SAVED_AS = {
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace(",mp4", ".mp4"),
    "tabs": CLEAN.replace(",", "\t"),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "letter case": CLEAN.replace("path,accident_time", "PATH,Accident Time").replace("t-bone", "T-Bone"),
    "an index column": "".join(f"{index},{line}\n" for index, line in zip(["", 0, 1], CLEAN.split())),
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "a title": "My labels, second try\n\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "prose types": CLEAN.replace("single", "single-vehicle"),
    "the labelled dataset's folder": CLEAN.replace("videos/", "real_videos/"),
    "a player's clock": CLEAN.replace("1.5", "0:01.5").replace("12", "00:00:12"),
    "units": CLEAN.replace("1.5", "1.5 s"),
    "three decimals after a comma": CLEAN.replace(",", ";").replace("1.5", "1,500").replace("0.", "0,"),
    "summary rows": CLEAN + "Total,13.5,,,\nGrand total (2 clips),,,,\nAverage:,6.75,,,\n",
    "a repeated header": CLEAN.replace("t-bone\n", "t-bone\n" + CLEAN.split()[0] + "\n"),
    "backslashes": CLEAN.replace("/", "\\"),
}
REFUSED = {
    "lacks the column center_y": CLEAN.replace("center_y", "y"),
    "no 'path' column": CLEAN.replace("path", "clip"),
    "not on 0-1.*videos/a.mp4": CLEAN.replace("0.25", "250"),
    "not a finite number.*videos/a.mp4": CLEAN.replace("1.5", "nan"),
    "not a finite number.*videos/-b.mp4": CLEAN.replace("12", "inf"),
    "not a finite number.*line 2": CLEAN.replace("0.75", ""),
    "negative": CLEAN.replace("12", "-1"),
    "duplicate.*videos/a.mp4": CLEAN + "real_videos/a.mp4,1,0,0,single\n",
    "not one of": CLEAN.replace("single", "bus"),
    "is a URL": CLEAN.replace("videos/a", "http://localhost/a"),
    "leaves the dataset.*line 2": CLEAN.replace("videos/a", "videos/../../a"),
    "leaves the dataset.*line 3": CLEAN.replace("videos/-b", "/b"),
    "more cells than the header": CLEAN.replace("1.5", "1,5"),
    "thousands or decimals.*line 3: '1,250'": CLEAN.replace("12", '"1,250"'),
    "thousands or decimals.*line 3: '1.250'": SAVED_AS["semicolons and decimal commas"].replace("12", "1.250"),
    "not a finite number.*'0:75'": CLEAN.replace("12", "0:75"),
    "past the end.*1 of 2 rows.*line 3": CLEAN.replace("type", "type,duration").replace("single", "single,0.5"),
    "no rows": CLEAN.split()[0],
}


def read(folder, text):
    (folder / "table.csv").write_bytes(text.encode())
    return read_answers(folder / "table.csv")


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_table_as_people_save_it_reads_like_the_clean_one(name, tmp_path):
    assert read(tmp_path, SAVED_AS[name])[COLUMNS[1:]].to_dict("index") == {
        "videos/a.mp4": {"accident_time": 1.5, "center_x": 0.25, "center_y": 0.75, "type": "t-bone"},
        "videos/-b.mp4": {"accident_time": 12, "center_x": 0, "center_y": 1, "type": "single"},
    }


@pytest.mark.parametrize("cause", REFUSED)
def test_a_faulty_table_is_refused_with_its_cause(cause, tmp_path):
    with pytest.raises(RunError, match=cause):
        read(tmp_path, REFUSED[cause])


def test_a_clip_may_be_named_like_a_summary_row(tmp_path):
    assert list(read(tmp_path, CLEAN.replace("videos/a", "total")).index) == ["total.mp4", "videos/-b.mp4"]


def test_a_failed_join_shows_both_spellings(tmp_path):
    with pytest.raises(RunError, match="has 'a.mp4' where the other table has 'videos/a.mp4'"):
        tables.rows_for(read(tmp_path, CLEAN.replace("videos/", "")), ["videos/a.mp4"], "It")


@pytest.mark.parametrize("durations", [{}, {"duration": 20.0}])
def test_scoring_refuses_milliseconds_but_not_a_slightly_late_time(durations, tmp_path):
    labels = read(tmp_path, CLEAN).assign(**durations)
    file = tmp_path / "late.csv"
    file.write_text(CLEAN.replace("12", "22"))
    assert score_file(file, labels)["T"] == pytest.approx(0.5)
    file.write_text(CLEAN.replace("1.5", "1500").replace("12", "12000"))
    with pytest.raises(RunError, match="milliseconds.*line 2: '1500'.*line 3: '12000'"):
        score_file(file, labels)


def test_another_encoding_and_a_huge_file_are_refused(tmp_path):
    file = tmp_path / "table.csv"
    file.write_text(CLEAN, encoding="utf-16")
    with pytest.raises(RunError, match="CSV UTF-8"):
        read_answers(file)
    with file.open("wb") as stream:
        stream.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(RunError, match="limit of 100 MB"):
        read_answers(file)


names = st.text(" abé,;\"'$-=+@", max_size=8).map(lambda name: f"{name}x.mp4")
shares = st.integers(0, 1000).map(lambda value: value / 1000)
answers = st.dictionaries(
    names, st.builds(Answer, shares, shares, shares, st.sampled_from(TYPES)), min_size=1, max_size=5
)


@given(answers, st.sampled_from(",;\t"), st.permutations(range(5)), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
def test_any_dialect_and_column_order_reads_back(tmp_path_factory, answers, separator, order, quoting):
    rows, text = [COLUMNS, *([f"videos/{path}", *answer.values] for path, answer in answers.items())], io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([row[place] for place in order] for row in rows)
    assert read(tmp_path_factory.mktemp("table"), text.getvalue())[COLUMNS].to_numpy().tolist() == rows[1:]


@given(answers)
def test_what_we_write_reads_back_and_holds_no_formula(tmp_path_factory, answers):
    file = tmp_path_factory.mktemp("table") / "predictions.csv"
    write_predictions(file, answers, {})
    assert read_predictions(file) == answers
    assert not any(cell[0] in "=+@-" for row in csv.reader(file.read_text().splitlines()) for cell in row)


@given(st.text(',;"\n\r .0123456789-etonbsigl/\0', max_size=60))
def test_junk_is_read_or_refused_and_never_crashes(tmp_path_factory, junk):
    try:
        table = read(tmp_path_factory.mktemp("table"), CLEAN + junk)
    except RunError:
        return
    assert table["center_x"].between(0, 1).all() and table["type"].isin(TYPES).all()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"a": Answer(11, 0.5, 0.5, "single")}, "time outside"),
        ({"a": Answer(1, 1.5, 0.5, "single")}, "point outside"),
        ({"a": Answer(1, 0.5, 0.5, "bus")}, "unknown type"),
        ({"a": Answer(1, 0.5, 0.5, "single"), "b": Answer(1, 0.5, 0.5, "single")}, "metadata lacks: b"),
        ({}, "no row for 1 of 1 clips: a"),
    ],
)
def test_a_faulty_submission_is_refused(rows, cause):
    with pytest.raises(RunError, match=cause):
        check_submission(to_table(rows), {"a": 10.0})
