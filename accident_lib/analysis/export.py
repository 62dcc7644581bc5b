"""A folder of figures (PDF, PNG) and tables (CSV, Markdown, LaTeX), with an index that shows them all."""

from collections.abc import Callable, Collection
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from accident_lib import settings
from accident_lib.analysis.table_formats import cells_of, in_markdown, text_of, to_csv, to_latex, to_markdown, to_plain
from accident_lib.files import read_record, replacing, write_record, write_text
from accident_lib.plots import COLUMN, PAGE

INDEX, RECORD = "index.md", "exhibits.json"
SAVING = {".png": {"dpi": 200}, ".pdf": {"dpi": 300, "metadata": {"CreationDate": None}}}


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

    def figure(self, name: str, draw: Callable[..., Figure], caption: str) -> None:
        """`draw(width=inches)` is called for a figure across two columns, and again for one in a single column."""
        wide = draw(width=PAGE)
        self._save(wide, f"{name}.png")
        wide.set_layout_engine("none")  # it is laid out now, and doing so again would double the time
        self._save(wide, f"{name}.pdf")
        narrow = draw(width=COLUMN)
        self._save(narrow, f"{name}_column.pdf")
        plt.close(narrow)  # a notebook shows only the wide one
        self._add(f"## {name}\n\n{in_markdown(text_of(caption))}\n\n![{name}]({name}.png)")

    def _save(self, figure: Figure, name: str) -> None:
        suffix = Path(name).suffix
        with replacing(self.file(name)) as partial:
            figure.savefig(partial, format=suffix[1:], **SAVING[suffix])  # type: ignore[arg-type]

    def table(
        self, name: str, table: pd.DataFrame, caption: str, printed: bool = False, best_of: Collection[str] = ()
    ) -> pd.DataFrame:
        """Return it as text, for a notebook to show. LaTeX has the highest value of each `best_of` column in bold."""
        caption = text_of(caption)
        markdown = f"{in_markdown(caption)}\n\n{to_markdown(table)}"
        latex = to_latex(table, name, caption, best_of)
        for suffix, text in {"csv": to_csv(table), "md": markdown, "tex": latex}.items():
            write_text(self.file(f"{name}.{suffix}"), text)
        self.printed += [f"\n{caption}\n{to_plain(table)}"] if printed else []
        self._add(f"## {name}\n\n{markdown.rstrip()}")
        header, *rows = cells_of(table)
        return pd.DataFrame(rows, columns=header)

    def data(self, name: str, table: pd.DataFrame, caption: str) -> None:
        """A table that is too long to print, as CSV alone. It replaces the CSV file of a table of that name."""
        write_text(self.file(f"{name}.csv"), to_csv(table))
        self._add(f"## {name}.csv\n\n{in_markdown(text_of(caption))} [{len(table):,} rows]({name}.csv)")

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
