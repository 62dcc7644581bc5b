"""A folder of figures (PDF, PNG) and tables (CSV, Markdown, LaTeX), with an index that shows them all."""

import re
from dataclasses import astuple
from itertools import count, groupby
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from tabulate import tabulate

from accident_lib import settings
from accident_lib.analysis.compare import Estimate
from accident_lib.files import read_record, replacing, write_record, write_text

INDEX, RECORD = "index.md", "exhibits.json"
NOTE = "Note"  # the column that LaTeX and the terminal show as footnotes
LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, a bracket or a star would be read as its option
    "]": "{]}",
    "*": "{*}",
    "α": r"$\alpha$",
    "δ": r"$\delta$",
    "λ": r"$\lambda$",
    "τ": r"$\tau$",
    "Δ": r"$\Delta$",
}


def text_of(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    return f"{cell:z.3f}" if isinstance(cell, float) else " ".join(str(cell).split())


def in_latex(text: str) -> str:
    minus = r"(?:^|(?<=[ \[]))-(?=\d)"
    return "$-$".join("".join(LATEX.get(letter, letter) for letter in part) for part in re.split(minus, text))


def in_markdown(text: str) -> str:
    r"""
    >>> print(in_markdown("_a_b [c](d) <e> [1, 2]"))
    \_a_b [c\](d) \<e> [1, 2]
    """
    return re.sub(r"[\\`*|<&$~]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def in_spreadsheet(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) else cell


def cells_of(table: pd.DataFrame) -> list[list[str]]:
    """The header and the rows."""
    return [[text_of(cell) for cell in row] for row in [table.columns, *table.astype(object).to_numpy()]]


def numeric(table: pd.DataFrame) -> list[bool]:
    return [any(isinstance(cell, int | float | Estimate) and pd.notna(cell) for cell in table[name]) for name in table]


def aligned(table: pd.DataFrame, header: list[str], rows: list[list[str]], style: str) -> str:
    """Text cells in one of tabulate's styles, with the table's numeric columns to the right."""
    sides = ["right" if is_numeric else "left" for is_numeric in numeric(table)]
    return tabulate(rows, header, style, disable_numparse=True, colalign=sides if rows else None)


def with_footnotes(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str], dict[str, str]]:
    """The table without its notes, each row's mark, and the note of each mark."""
    notes = [text_of(note) for note in table.get(NOTE, [""] * len(table))]
    letters = (letter * length for length in count(1) for letter in ascii_lowercase)
    marks = dict(zip(dict.fromkeys(filter(None, notes)), letters))
    rest = table.drop(columns=NOTE, errors="ignore")
    return rest, [marks.get(note, "") for note in notes], {mark: note for note, mark in marks.items()}


def to_plain(table: pd.DataFrame) -> str:
    table, marks, notes = with_footnotes(table)
    header, *rows = cells_of(table)
    rows = [[f"{row[0]} ({mark})" if mark else row[0], *row[1:]] for row, mark in zip(rows, marks)]
    return "\n".join([aligned(table, header, rows, "plain"), *(f"({mark}) {note}" for mark, note in notes.items())])


def to_markdown(table: pd.DataFrame) -> str:
    header, *rows = [[in_markdown(cell) for cell in row] for row in cells_of(table)]
    return aligned(table, header, rows, "pipe") + "\n"


def to_csv(table: pd.DataFrame) -> str:
    """An estimate becomes three columns of numbers."""
    columns: dict[str, list[Any]] = {}
    for name, cells in table.items():
        if any(isinstance(cell, Estimate) for cell in cells):
            parts = zip(*(astuple(cell)[:3] if isinstance(cell, Estimate) else (cell, None, None) for cell in cells))
            columns |= dict(zip([name, f"{name} low", f"{name} high"], map(list, parts)))
        else:
            columns[name] = list(cells)
    safe = pd.DataFrame({name: map(in_spreadsheet, cells) for name, cells in columns.items()}, dtype=object)
    return safe.rename(columns=in_spreadsheet).to_csv(index=False, lineterminator="\n")


def latex_header(names: list[str]) -> list[str]:
    """Neighbouring "Published …" or "Measured …" columns share that word, above a rule."""
    above: list[str] = []
    below: list[str] = []
    rules = ""
    for word, neighbours in groupby(names, key=lambda name: name.partition(" ")[0]):
        group = list(neighbours)
        if word in ("Published", "Measured") and len(group) > 1:
            above.append(f"\\multicolumn{{{len(group)}}}{{c}}{{{word}}}")
            rules += f"\\cmidrule(lr){{{len(below) + 1}-{len(below) + len(group)}}}"
            below += [name.removeprefix(word).strip() or "score" for name in group]
        else:
            above += [""] * len(group)
            below += group
    return [*([" & ".join(above) + rf" \\ {rules}"] if rules else []), " & ".join(below) + r" \\ \midrule"]


def to_latex(table: pd.DataFrame, name: str, caption: str) -> str:
    table, marks, notes = with_footnotes(table)
    header, *rows = [[in_latex(cell) for cell in row] for row in cells_of(table)]
    for row, mark in zip(rows, marks):
        row[0] += f"\\textsuperscript{{{mark}}}" if mark else ""
    lines = [
        r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}",
        r"\begin{table*}\centering\small",
        f"\\caption{{{in_latex(caption)}}}\\label{{tab:{name}}}\\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{{''.join('lr'[right] for right in numeric(table))}}}\\toprule",
        *latex_header(header),
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule\end{tabular}}\par\smallskip",
        *(f"{{\\raggedright\\scriptsize$^\\mathrm{{{mark}}}$ {in_latex(note)}\\par}}" for mark, note in notes.items()),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


class FigureFolder:
    """What an earlier run left in the folder goes first, so that nothing outdated passes for new."""

    def __init__(self, out: str | Path, title: str) -> None:
        self.out = settings.resolve(out)
        for name in read_record(self.out / RECORD)["files"] if (self.out / RECORD).exists() else []:
            (self.out / Path(name).name).unlink(missing_ok=True)
        self.files: list[str] = []
        self.sections: list[str] = []
        self.printed: list[str] = []  # what Make shows in the terminal
        self._add(f"# {title}")

    def note(self, text: str) -> None:
        self.printed.append(f"Note: {text}")
        self._add(f"**Note:** {in_markdown(text_of(text))}")

    def missing(self, name: str, cause: str) -> str:
        self.printed.append(f"{name}: not drawn. {cause}")
        self._add(f"## {name}\n\nNot drawn. {in_markdown(cause)}")
        return self.printed[-1]

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        for suffix, options in {"png": {"dpi": 200}, "pdf": {"dpi": 300, "metadata": {"CreationDate": None}}}.items():
            with replacing(self.file(f"{name}.{suffix}")) as partial:
                figure.savefig(partial, format=suffix, bbox_inches="tight", **options)  # type: ignore[arg-type]
        self._add(f"## {name}\n\n{in_markdown(text_of(caption))}\n\n![{name}]({name}.png)")

    def table(self, name: str, table: pd.DataFrame, caption: str, printed: bool = False) -> pd.DataFrame:
        """Return it as text, for a notebook to show."""
        caption = text_of(caption)
        markdown = f"{in_markdown(caption)}\n\n{to_markdown(table)}"
        for suffix, text in {"csv": to_csv(table), "md": markdown, "tex": to_latex(table, name, caption)}.items():
            write_text(self.file(f"{name}.{suffix}"), text)
        self.printed += [f"\n{caption}\n{to_plain(table)}"] if printed else []
        self._add(f"## {name}\n\n{markdown.rstrip()}")
        header, *rows = cells_of(table)
        return pd.DataFrame(rows, columns=header)

    def file(self, name: str) -> Path:
        self.files.append(name)
        return self.out / name

    def _add(self, section: str) -> None:
        self.sections.append(section)
        write_text(self.out / INDEX, "\n\n".join(self.sections) + "\n")
        write_record(self.out / RECORD, {"files": self.files, "printed": self.printed})


def print_figures(out: Path) -> None:
    print("\n".join(read_record(out / RECORD)["printed"]).strip("\n"))
    print(f"\nEvery figure and table: {out / INDEX}")
