import csv
import io
import re
import shutil
import subprocess

import pandas as pd
import pytest
from conftest import make
from hypothesis import given
from hypothesis import strategies as st
from test_analysis import finished, labelled

from accident_lib.analysis.compare import Estimate
from accident_lib.analysis.export import in_latex, to_csv, to_latex, to_markdown
from accident_lib.analysis.paper_tables import filled_in, matched, published_tables, with_others
from accident_lib.analysis.runs import load_runs
from accident_lib.vlm.frames import FrameSpec

TABLES = published_tables()
AWKWARD = "=1+1 \\input{x} 100% $a_b^c$ & | <b>[x](y)</b> #1 ~\n[next]"


def table_of(name, *folders):
    return filled_in(matched(TABLES[name], load_runs(folders)), "", "benchmark")[0].set_index("System")


def test_the_synthetic_labels_alone_give_the_papers_statistics(shared, workspace):
    make("figures", cwd=workspace, DATA=shared / "benchmark")
    out = workspace / "outputs/figures"
    assert pd.read_csv(out / "type_counts.csv")["Measured"].tolist() == [794, 588, 405, 358, 66]
    facts = pd.read_csv(out / "statistics.csv", index_col="Statistic")["Measured"]
    assert (facts["Median accident time (s)"], facts["Its quartiles (s)"]) == ("6.9", "5.2, 9.8")
    assert set(pd.read_csv(out / "table2.csv")["Measured"]) == {"not run"}
    assert "make submission PRESET=vlm" in (out / "index.md").read_text()


def test_a_bare_make_figures_draws_everything_from_the_runs_that_exist(drawn, workspace):
    table, demo = drawn / "metadata-real.csv", workspace / "outputs/demo"
    exchange = {"shots": FrameSpec([0, 5], (320, 180)).record(), "prompt": "When?", "reply": "$\\oops$", "usage": {}}
    finished(demo / "baseline", "baseline", table)
    finished(demo / "motion", "motion", table, answer={"evidence": {"candidates": [{"time": 2.0, "probability": 0.9}]}})
    finished(demo / "winner", "demo/winner", table, smoke_test=True, answer={"trace": {"exchanges": [exchange]}})
    (workspace / "docs").mkdir()
    (workspace / "docs/result.jpg").touch()

    printed = make("figures", cwd=workspace, SYNTHETIC=labelled(workspace / "synthetic"))

    out = workspace / "outputs/figures"
    figures = (
        "accident_times change_curves flow_map frame_strip impact_points pipeline predicted_types result type_counts"
    )
    for suffix in ("pdf", "png"):
        assert sorted(file.stem for file in out.glob(f"*.{suffix}")) == figures.split()
    assert {file.stem for file in out.glob("*.tex")} == {file.stem for file in out.glob("*.csv")} > set(TABLES)
    assert "not drawn" not in printed and pd.read_csv(out / "type_counts.csv")["Measured"].sum() == 40
    assert pd.read_csv(out / "calibration.csv")["Measured mean"].tolist() == [1, 1, 1]
    assert set(pd.read_csv(out / "table1.csv")["Measured"]) == {"not run"}
    assert 10_000 < (workspace / "docs/result.jpg").stat().st_size < 200_000


def test_one_winner_run_measures_all_of_table_1(tmp_path):
    table = table_of("table1", finished(tmp_path / "run", "winner", labelled(tmp_path), late=1.0))
    assert table["Measured"].iloc[0] == "not run"
    assert [cell.value for cell in table["Measured"][1:]] == pytest.approx([0.8222] * 4, abs=1e-4)
    assert table["Published"].iloc[-1] == "0.5669"


def test_a_smoke_test_never_measures_a_row(tmp_path):
    row = table_of("table1", finished(tmp_path / "run", "winner", labelled(tmp_path), smoke_test=True)).iloc[-1]
    assert row["Measured"] == "not run"
    assert row["Note"] == "Only a smoke test was run. Run: make ablation DATA=<dataset> PRESET=winner"


def test_a_changed_or_calibrated_run_says_so_and_other_clips_do_not_mix_in(tmp_path):
    data = labelled(tmp_path)
    changed = finished(tmp_path / "a", "vlm", data, model="small", skip=["type_rule"], fitted=["videos/1.mp4"])
    table = table_of("methods", finished(tmp_path / "b", "baseline", data, limit=3), changed)
    assert table["Note"]["vlm"].startswith("Changed from the preset: no 23_type_rule, model=small. Calibrated on 1 ")
    assert table["Measured"]["baseline"] == "not run"
    assert table_of("methods", changed, finished(tmp_path / "c", "vlm", data))["Note"]["vlm"] == ""


def test_someone_elses_file_joins_the_methods(tmp_path):
    data = labelled(tmp_path)
    runs = load_runs([finished(tmp_path / "a", "vlm", data, late=1.0), data])
    theirs = filled_in(with_others(matched(TABLES["methods"], runs), runs), "", "benchmark")[0].iloc[-1]
    assert theirs["System"] == "metadata-real" and theirs["Δ from vlm"].value == pytest.approx(1 - 0.8222, abs=1e-4)


def test_awkward_text_stays_text():
    table = pd.DataFrame({"Run": [AWKWARD], "Score": [Estimate(-0.5, -0.6, 0.1, signed=True)]})
    assert list(csv.reader(io.StringIO(to_csv(table)))) == [
        ["Run", "Score", "Score low", "Score high"],
        [f"'{AWKWARD}", "-0.5", "-0.6", "0.1"],
    ]
    row = to_markdown(table).splitlines()[2]
    assert len(re.findall(r"(?<!\\)\|", row)) == 3 and not re.search(r"(?<!\\)(<|\$|\]\()", row)


@given(st.text("\\{}$&#^_~%abc "))
def test_no_latex_command_or_special_character_survives(text):
    rest = re.sub(r"\\text(backslash|asciitilde|asciicircum)\{\}|\\[{}$&#_%]", "", in_latex(text))
    assert rest == re.sub(r"[^abc ]", "", text)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    table = table_of("table1", finished(tmp_path / "run", "vlm", labelled(tmp_path))).reset_index()
    table.loc[0, ["System", "Note"]] = AWKWARD
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{start}\n{to_latex(table, 'a', AWKWARD)}\\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "a.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_a_run_without_labels_shows_its_cost_and_no_score(tmp_path):
    data = labelled(tmp_path)
    run = finished(tmp_path / "run", "vlm", data)
    pd.read_csv(data).drop(columns="type").to_csv(data, index=False)
    row = table_of("methods", run).loc["vlm"]
    assert (row["Measured"], row["Visual tokens a clip"]) == ("no labels", 0) and "LABELS" in row["Note"]
