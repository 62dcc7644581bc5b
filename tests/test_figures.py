import csv
import io
import re
import shutil
import subprocess
from functools import partial
from itertools import combinations
from unittest.mock import patch

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from conftest import make
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from test_analysis import finished, labelled

from accident_lib import metrics
from accident_lib.analysis import plots as charts
from accident_lib.analysis.compare import Comparison, Estimate
from accident_lib.analysis.paper_tables import filled_in, matched, published_tables, with_others
from accident_lib.analysis.runs import load_runs
from accident_lib.analysis.table_formats import HINT, in_latex, to_csv, to_latex, to_markdown
from accident_lib.plots import COLUMN, PAGE
from accident_lib.tables import read_answers
from accident_lib.vlm.frames import FrameSpec

TABLES = published_tables()
AWKWARD = "=1+1 \\input{x} 100% $a_b^c$ & | <b>[x](y)</b> #1 ~\n[next]"


def table_of(name, *folders):
    return filled_in(matched(TABLES[name], load_runs(folders)), "", "benchmark")[0].set_index("System")


def inches_wide(pdf):
    return float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf.read_bytes())[1]) / 72


def compile_tables(files, folder):
    """In a two-column article, which must take them without an error and without a line that is too wide."""
    tables = "\\clearpage\n".join(file.read_text() for file in files)
    assert "make " not in tables, "a paper's readers have no use for our commands"
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (folder / "paper.tex").write_text(f"{start}\n{tables}\\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=folder, capture_output=True)
    assert done.returncode == 0 and b"Overfull \\hbox" not in done.stdout, done.stdout.decode(errors="replace")


def test_the_synthetic_labels_alone_give_the_papers_statistics(shared, workspace):
    make("figures", cwd=workspace, DATA=shared / "benchmark")
    out = workspace / "outputs/figures"
    assert pd.read_csv(out / "type_counts.csv")["Measured"].tolist() == [794, 588, 405, 358, 66]
    facts = pd.read_csv(out / "statistics.csv", index_col="Statistic")["Measured"]
    assert (facts["Median accident time (s)"], facts["Its quartiles (s)"]) == ("6.9", "5.2, 9.8")
    assert set(pd.read_csv(out / "table2.csv")["Measured"]) == {"not run"}
    assert "make submission PRESET=vlm" in (out / "index.md").read_text()


def test_a_plain_make_figures_draws_everything_from_the_runs_that_exist(drawn, workspace):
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
    assert sorted(file.stem for file in out.glob("*.png")) == figures.split()
    for name in figures.split():
        assert (inches_wide(out / f"{name}.pdf"), inches_wide(out / f"{name}_column.pdf")) == (6.875, 3.25)
    assert {file.stem for file in out.glob("*.tex")} == {file.stem for file in out.glob("*.csv")} > set(TABLES)
    assert re.findall(r"(\w+): not drawn", printed) == ["pipeline_example"], "a smoke test's replies are not drawn"
    assert pd.read_csv(out / "type_counts.csv")["Measured"].sum() == 40
    assert pd.read_csv(out / "calibration.csv")["Measured mean"].tolist() == [1, 1, 1]
    assert set(pd.read_csv(out / "table1.csv")["Measured"]) == {"not run"}
    assert 10_000 < (workspace / "docs/result.jpg").stat().st_size < 200_000
    if shutil.which("pdflatex"):
        compile_tables(sorted(out.glob("*.tex")), workspace)


def test_one_winner_run_measures_all_of_table_1(tmp_path):
    table = table_of("table1", finished(tmp_path / "run", "winner", labelled(tmp_path), late=1.0))
    assert table["Measured"].iloc[0] == "not run"
    assert [cell.value for cell in table["Measured"][1:]] == pytest.approx([0.8222] * 4, abs=1e-4)
    assert table["Published"].iloc[-1] == 0.5669


def test_a_smoke_test_never_measures_a_row(tmp_path):
    row = table_of("table1", finished(tmp_path / "run", "winner", labelled(tmp_path), smoke_test=True)).iloc[-1]
    assert row["Measured"] == "not run"
    assert row[HINT] == "Only a smoke test was run. Run: make ablation DATA=<dataset> PRESET=winner"


def test_a_changed_or_calibrated_run_says_so_and_other_clips_do_not_mix_in(tmp_path):
    data = labelled(tmp_path)
    changed = finished(tmp_path / "a", "vlm", data, model="small", skip=["type_rule"], fitted=["videos/1.mp4"])
    table = table_of("methods", finished(tmp_path / "b", "baseline", data, limit=3), changed)
    assert table["Note"]["vlm"].startswith("Changed from the preset: no 23_type_rule, model=small. Calibrated on 1 ")
    assert table["Measured"]["baseline"] == "not run"
    assert "Note" not in table_of("methods", changed, finished(tmp_path / "c", "vlm", data))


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
    table.loc[0, ["System", "Note"]] = AWKWARD + " Škoda é 東京 ą α →"
    latex = to_latex(table, "a", AWKWARD, best_of=["Published T", "Measured"])
    assert latex.count(r"\textbf{0.560}") == 3 and latex.count(r"\textbf") == 3 and not re.search(r"\d\.\d{4}", latex)
    (tmp_path / "a.tex").write_text(latex)
    compile_tables([tmp_path / "a.tex"], tmp_path)


def test_the_constant_guess_of_the_methods_is_the_best_constant(tmp_path):
    data = labelled(tmp_path)
    truth = read_answers(data)
    measured = table_of("methods", finished(tmp_path / "run", "vlm", data))["Measured"]["constant guess"]
    assert measured.value == pytest.approx(metrics.score(metrics.best_constant(truth, "benchmark"), truth)["score"])


def test_a_run_without_labels_shows_its_cost_and_no_score(tmp_path):
    data = labelled(tmp_path)
    asked = {"trace": {"exchanges": [{"usage": {"visual_tokens": 70}}]}}
    run = finished(tmp_path / "run", "vlm", data, answer=asked)
    pd.read_csv(data).drop(columns="type").to_csv(data, index=False)
    row = table_of("methods", run).loc["vlm"]
    assert (row["Measured"], row["Visual tokens a clip"]) == ("no labels", 4 * 70) and "LABELS" in row[HINT]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("width", [COLUMN, PAGE])
def test_no_text_is_cut_off_or_touches_other_text_at_either_width(width, tmp_path):
    truth = read_answers(labelled(tmp_path, 60))
    names = ["ours", "the winner with both models (calibrated)", "qwen_9b_hybrid", "baseline", "focus"]
    tables = {name: truth.assign(accident_time=truth["accident_time"] + late) for late, name in enumerate(names)}
    scored = Comparison.of(tables, truth, "benchmark", draws=20)
    estimates = {name: scored.estimates(name) for name in names}
    scores = {name: each["Score"] for name, each in estimates.items()}
    groups = [("Layout", "grade separated intersection", 25), ("Layout", "tunnel", 2), ("Light", "day", 1342)]
    rows = [[*group, name, scores[name]] for group in groups for name in names]
    for draw in [
        partial(charts.show_scores, estimates, {}),
        partial(charts.show_breakdowns, pd.DataFrame(rows, columns=["Factor", "Group", "Clips", "Run", "Score"])),
        partial(charts.show_confusions, {name: pd.crosstab(truth["type"], truth["type"]) for name in names}),
        partial(charts.show_errors, scored.per_clip),
        partial(charts.show_costs, pd.DataFrame({"Visual tokens a clip": 56000, "Seconds a clip": 2}, names), scores),
        partial(charts.show_distributions, tables, pd.Series()),
        partial(charts.show_sweep, "prompt", ["Point to the impact, and …"] * 3, *[list(scores.values())[:3]] * 2),
    ]:
        figure = draw(width=width)
        drawn = []
        with patch.object(Text, "draw", lambda text, _: drawn.append(text)):  # noqa: B023
            figure.draw_without_rendering()
        boxes = [(text, text.get_window_extent()) for text in set(drawn) if text.get_visible() and text.get_text()]
        for text, box in boxes:
            assert text.get_fontsize() >= 7 and all(figure.bbox.padded(1).contains(*corner) for corner in box.corners())
        touching = [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.padded(-1).overlaps(other)]
        assert not touching, draw.func
        plt.close(figure)
