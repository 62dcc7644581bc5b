"""Figures that compare runs. A run keeps its colour, marker and line style in all of them. Widths are in inches."""

from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from accident_lib import TYPES
from accident_lib.analysis.compare import PARTS, Estimate
from accident_lib.analysis.layout import GRID, is_narrow, legend, panels, side_by_side, wrapped
from accident_lib.plots import BLUE, COLOURS, GREY, MARKERS, PAGE, YELLOW

RUN_COLOURS = [colour for colour in COLOURS if colour != YELLOW]  # too pale for a line on white
LINES = ["-", "--", "-.", ":"]
SMALL_GROUP = 10  # clips: a bootstrap of fewer gives an interval that is far too sure
TITLES = {"T": "Time, T", "S": "Place, S", "C": "Type, C", "Score": "Score"}
HOLLOW: dict[str, Any] = {"markerfacecolor": "white", "linestyle": ""}
GREY_RING: dict[str, Any] = HOLLOW | {"color": GREY, "marker": "o", "markersize": 4}


def dot(number: int) -> dict[str, Any]:
    return {"color": RUN_COLOURS[number % len(RUN_COLOURS)], "marker": MARKERS[number % len(MARKERS)], "markersize": 4}


def line(number: int) -> dict[str, Any]:
    return {"color": dot(number)["color"], "linestyle": LINES[number % len(LINES)]}


def error_bar(estimate: Estimate) -> list[list[float]]:
    return [[max(0, estimate.value - estimate.low)], [max(0, estimate.high - estimate.value)]]


def offset(number: int, count: int) -> float:
    """From -0.5 to 0.5: where one of several marks stands within its row."""
    return (number + 0.5) / count - 0.5


def show_scores(
    runs: Mapping[str, dict[str, Estimate]], floors: Mapping[str, dict[str, Estimate]], width: float = PAGE
) -> Figure:
    rows = {**runs, **floors}
    names = [wrapped(name, 1.2 if is_narrow(width) else 1.7) for name in rows]
    row_height = 0.07 + 0.12 * max(name.count("\n") + 1 for name in names)
    figure, axes = panels(
        4, 2 if is_narrow(width) else 4, width, 0.5 + row_height * len(rows), sharex=True, sharey=True
    )
    for ax, part in zip(axes, PARTS):
        for number, (name, estimates) in enumerate(rows.items()):
            style = dot(number) if name in runs else GREY_RING
            ax.errorbar(estimates[part].value, number, xerr=error_bar(estimates[part]), **style)
        ax.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        ax.set(title=TITLES[part], ylim=(len(rows) - 0.5, -0.5))
        ax.grid(axis="x", color=GRID)
    axes[0].set_yticks(range(len(rows)), names)
    return figure


def draw_groups(ax: Axes, table: pd.DataFrame, rows: int) -> None:
    """Each factor has a row for its title, and then one for each group."""
    labels: list[str] = []
    places = {}
    for factor, groups in table.drop_duplicates(["Factor", "Group"]).groupby("Factor", sort=False):
        ax.text(0.02, len(labels), str(factor), va="center", fontweight="bold", bbox={"fc": "white", "lw": 0, "pad": 0})
        labels.append("")
        for group, clips in zip(groups["Group"], groups["Clips"]):
            places[factor, group] = len(labels)
            labels.append(f"{shorten(str(group), 24, placeholder='…')} ({clips:,})")
    runs = table.groupby("Run", sort=False)
    for number, (name, own) in enumerate(runs):
        y = np.array([places[key] for key in zip(own["Factor"], own["Group"])]) + 0.75 * offset(number, len(runs))
        x = np.array([each.value for each in own["Score"]])
        errors = np.hstack([error_bar(each) for each in own["Score"]])
        is_large = own["Clips"].to_numpy() >= SMALL_GROUP
        style: dict[str, Any] = dot(number) | {"markersize": 3, "linestyle": "", "clip_on": False, "in_layout": False}
        ax.errorbar(x[is_large], y[is_large], xerr=errors[:, is_large], elinewidth=0.7, label=name, **style)
        ax.plot(x[~is_large], y[~is_large], markeredgewidth=0.6, **style | HOLLOW)
    ax.set_yticks(list(places.values()), list(filter(None, labels)))
    ax.set(xlim=(0, 1), ylim=(rows - 0.4, -0.7), xlabel="Score")
    ax.grid(axis="x", color=GRID)


def show_breakdowns(table: pd.DataFrame, width: float = PAGE) -> Figure:
    """`table` has a row for each Factor, Group and Run, with its Clips and Score."""
    rows = table.groupby("Factor", sort=False)["Group"].nunique() + 1
    sides: list[list[str]] = [[] for _ in range(1 if is_narrow(width) else min(2, len(rows)))]
    for factor in rows.index:
        min(sides, key=lambda side: rows[side].sum()).append(factor)
    most = max(rows[side].sum() for side in sides)
    figure, axes = panels(len(sides), 2, width, 0.5 + most * max(0.15, 0.045 * table["Run"].nunique()))
    for ax, side in zip(axes, sides):
        draw_groups(ax, table[table["Factor"].isin(side)], most)
    small = Line2D([], [], label=f"under {SMALL_GROUP} clips", **GREY_RING)
    legend(figure, axes, [small] if (table["Clips"] < SMALL_GROUP).any() else [])
    return figure


def show_confusions(counts: Mapping[str, pd.DataFrame], width: float = PAGE) -> Figure:
    """Rows are the true types. A cell's shade and its number are both its share of the row."""
    columns = min(len(counts), 2 if is_narrow(width) else 3 if len(counts) in (5, 6, 9) else 4)
    side = min(1.9, (width - 1.1) / columns)
    figure, axes = panels(len(counts), columns, width, side + 0.3, sharex=True, sharey=True)
    figure.set_figheight(figure.get_figheight() + 1.1)
    for number, (ax, (name, table)) in enumerate(zip(axes, counts.items())):
        cells = table.reindex(index=TYPES, columns=TYPES, fill_value=0).to_numpy()
        totals = cells.sum(1)
        shares = 100 * cells / np.maximum(1, totals[:, None])
        shades = ax.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        for row, column in np.argwhere(cells):
            colour = "white" if shares[row, column] > 60 else "black"
            ax.text(column, row, f"{shares[row, column]:.0f}", ha="center", va="center", color=colour, fontsize=7)
        ax.set_xticks(range(len(TYPES)), TYPES, rotation=90)
        ax.set_yticks(range(len(TYPES)), [f"{kind} ({total:,})" for kind, total in zip(TYPES, totals)])
        ax.set_title(wrapped(name, side))
        is_lowest = number + columns >= len(axes)
        ax.tick_params(length=0, labelbottom=is_lowest)
        ax.set(xlabel="Answered" * is_lowest, ylabel="True (clips)" * (number % columns == 0))
        ax.spines[:].set_visible(False)
    figure.colorbar(shades, ax=axes, location="top", label="Share of the true type (%)", shrink=1.6 / width, aspect=20)
    return figure


def show_errors(per_clip: Mapping[str, pd.DataFrame], width: float = PAGE) -> Figure:
    figure, (time, point) = side_by_side(2, width, 2.0, sharey=True)
    for number, (name, errors) in enumerate(per_clip.items()):
        time.ecdf(errors["dt"], label=name, **line(number))
        point.ecdf(np.hypot(errors["dx"], errors["dy"]), **line(number))
    time.set_xscale("symlog", linthresh=1, linscale=0.6)
    ticks = [-30, -10, -3, -1, 0, 1, 3, 10, 30]
    time.set_xticks(ticks, [f"{tick}".replace("-", "−") for tick in ticks])
    time.set(xlim=(-40, 40), xlabel="Answered − true time (s; log beyond ±1)")
    time.yaxis.set_major_formatter(PercentFormatter(1))
    point.set(xlim=(0, 0.8), xlabel="Distance from the true point (frame = 1)")
    for ax in (time, point):
        ax.set_ylabel("Clips at or below" * (ax is time or is_narrow(width)))
        ax.grid(color=GRID)
    legend(figure, [time])
    return figure


def show_detection(curves: Mapping[str, pd.DataFrame], width: float = PAGE) -> Figure:
    """Each curve has a row for each threshold."""
    figure, (precision, alarms) = panels(2, 2, width, 1.7 if is_narrow(width) else 2.2, sharey=True)
    for number, (name, curve) in enumerate(curves.items()):
        values = curve.astype(float)
        precision.plot(values["precision"], values["recall"], label=name, marker=".", **line(number))
        alarms.plot(values["false_alarms_per_hour"], values["recall"], marker=".", **line(number))
    precision.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="Precision", ylabel="Recall")
    alarms.set(xlabel="False alarms an hour")
    for ax in (precision, alarms):
        ax.grid(color=GRID)
    legend(figure, [precision])
    return figure


def show_costs(costs: pd.DataFrame, scores: Mapping[str, Estimate], width: float = PAGE) -> Figure:
    """`costs` has a row for each run and a column for each unit, NaN where unknown. An unspent unit is left out."""
    costs = costs.loc[:, costs.max() > 0]
    figure, axes = panels(costs.shape[1], 2, width, 1.8 if is_narrow(width) else 2.1, sharey=True)
    for ax, (unit, column) in zip(axes, costs.items()):
        for number, (name, cost) in enumerate(column.items()):
            if pd.notna(cost):
                score = scores[name]
                ax.errorbar(cost, score.value, yerr=error_bar(score), label=name, linestyle="", **dot(number))
        ax.set(xlabel=unit, xlim=(-0.04 * column.max(), 1.08 * column.max()))
        ax.xaxis.set_major_locator(MaxNLocator(round(1.3 * width / len(axes)), steps=[1, 2, 5, 10]))
        ax.grid(color=GRID)
    axes[0].set_ylabel("Score")
    legend(figure, axes)
    return figure


def show_distributions(tables: Mapping[str, pd.DataFrame], durations: pd.Series, width: float = PAGE) -> Figure:
    """What each run answers. Times are shares of the clip if every length is known."""
    figure, (time, point, kind) = side_by_side(3, width, 1.8)
    relative = all((durations.reindex(table.index) > 0).all() for table in tables.values())
    for number, (name, table) in enumerate(tables.items()):
        time.ecdf(table["accident_time"] / (durations[table.index] if relative else 1), label=name, **line(number))
        faint: dict[str, Any] = (
            {"markersize": 1.3, "alpha": 0.4, "markeredgewidth": 0} if len(table) > 300 else {"markersize": 2.5}
        )
        point.plot(table["center_x"], table["center_y"], linestyle="", clip_on=False, **dot(number) | faint)
        shares = table["type"].value_counts(normalize=True).reindex(TYPES, fill_value=0)
        places = np.arange(len(TYPES)) + 0.8 * offset(number, len(tables))
        kind.barh(places, shares, 0.8 / len(tables), color=dot(number)["color"])
    time.set(xlabel="Time (share of the clip)" if relative else "Time (s)", ylabel="Clips at or below")
    if not relative:  # a few long clips would squeeze the rest
        time.set_xlim(0, max(1, *(1.1 * table["accident_time"].quantile(0.99) for table in tables.values())))
    point.set(xlim=(0, 1), ylim=(1, 0), xlabel="Across the frame", ylabel="Down the frame")
    kind.set_yticks(range(len(TYPES)), TYPES)
    kind.set(xlabel="Clips", ylim=(len(TYPES) - 0.5, -0.5))
    for axis in (time.yaxis, kind.xaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    kind.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    legend(figure, [time])
    return figure


def show_sweep(
    name: str,
    values: Sequence[float] | Sequence[str],
    scores: Sequence[Estimate],
    changes: Sequence[Estimate | None],
    width: float = PAGE,
) -> Figure:
    """The score at each value, and its paired change from the default, which has none. Numbers are joined by a line."""
    figure, axes = side_by_side(2, width, 1.9)
    is_numeric = not isinstance(values[0], str)
    places = np.array(values) if is_numeric else np.arange(len(values))
    nothing = Estimate(0, 0, 0)
    for ax, estimates, title in zip(axes, (scores, [each or nothing for each in changes]), ("Score", "Paired change")):
        ax.plot(places, [each.value for each in estimates], color=BLUE, linestyle="-" if is_numeric else "")
        for place, each, change in zip(places, estimates, changes):
            style = dot(0) if change else dot(0) | HOLLOW | {"label": "default"}
            ax.errorbar(place, each.value, yerr=error_bar(each), **style)
        if not is_numeric:
            ax.set_xticks(places, [wrapped(str(value), 2.3 / len(values)) for value in values])
            ax.set_xlim(-0.5, len(values) - 0.5)
        ax.set(xlabel=name, ylabel=title)
        ax.grid(axis="y", color=GRID)
    axes[1].axhline(0, color=GREY, linewidth=0.8, zorder=1)
    if not all(changes):
        legend(figure, axes)
    return figure
