"""A table as plain text, Markdown, CSV and LaTeX. Whatever its cells hold stays text."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import astuple
from itertools import count, groupby
from string import ascii_lowercase
from typing import Any

import pandas as pd
from tabulate import tabulate

from accident_lib.analysis.compare import Estimate

NOTE = "Note"  # the column that LaTeX and the terminal show as footnotes
HINT = "To fill it in"  # the column for whoever runs the commands, and not for a paper's readers
COLUMN_LETTERS = 58  # a wider table spans both of a paper's columns
ACCENTS = set("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327")  # those of Western and Czech letters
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
    "→": r"$\to$",
    "…": r"\dots{}",
}


def text_of(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    return f"{cell:z.3f}" if isinstance(cell, float) else " ".join(str(cell).split())


def latex_letter(letter: str) -> str:
    """pdfLaTeX stops at a letter that its fonts lack, so that is spelled as its code."""
    plain, *accents = list(unicodedata.normalize("NFD", letter))
    is_known = plain.isascii() and plain.isprintable() and set(accents) <= ACCENTS or letter in "ß×±°"
    return LATEX.get(letter, letter if is_known and ord(letter) < 0x180 else f"(U+{ord(letter):04X})")


def in_latex(text: str) -> str:
    minus = r"(?:^|(?<=[ \[]))-(?=\d)"
    return "$-$".join("".join(map(latex_letter, part)) for part in re.split(minus, text))


def in_markdown(text: str) -> str:
    r"""
    >>> print(in_markdown("_a_b [c](d) <e> [1, 2]"))
    \_a_b [c\](d) \<e> [1, 2]
    """
    return re.sub(r"[\\`*|<&$~]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def in_spreadsheet(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"(?!-[\d.]+$)\s*[=+@-]|[\t\r]", cell) else cell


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
    if HINT in table:
        pairs = zip(table.get(NOTE, [""] * len(table)), table[HINT])
        table = table.drop(columns=HINT).assign(**{NOTE: [" ".join(map(text_of, both)) for both in pairs]})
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


def best_rows(cells: pd.Series) -> list[int]:
    """Those with the highest number, as it is printed. A lone number is no best."""
    values = [cell.value if isinstance(cell, Estimate) else cell for cell in cells]
    numbers = {row: round(value, 3) for row, value in enumerate(values) if isinstance(value, float) and pd.notna(value)}
    return [row for row in numbers if len(numbers) > 1 and numbers[row] == max(numbers.values())]


def to_latex(table: pd.DataFrame, name: str, caption: str, best_of: Collection[str] = ()) -> str:
    table, marks, notes = with_footnotes(table.drop(columns=HINT, errors="ignore"))
    texts = cells_of(table)
    header, *rows = [[in_latex(cell) for cell in row] for row in texts]
    for column, title in enumerate(table):
        for row in best_rows(table[title]) if title in best_of else []:
            value, space, interval = rows[row][column].partition(" ")
            rows[row][column] = f"\\textbf{{{value}}}{space}{interval}"
    for cells, mark in zip(rows, marks):
        cells[0] += f"\\textsuperscript{{{mark}}}" if mark else ""
    letters = sum(max(map(len, column)) + 2 for column in zip(*texts))
    environment = "table*" if letters > COLUMN_LETTERS else "table"
    lines = [
        r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}",
        f"\\begin{{{environment}}}\\centering\\small",
        f"\\caption{{{in_latex(caption)}}}\\label{{tab:{name}}}\\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{{''.join('lr'[right] for right in numeric(table))}}}\\toprule",
        *latex_header(header),
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule\end{tabular}}\par\smallskip",
        *(f"{{\\raggedright\\scriptsize$^\\mathrm{{{mark}}}$ {in_latex(note)}\\par}}" for mark, note in notes.items()),
        f"\\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
