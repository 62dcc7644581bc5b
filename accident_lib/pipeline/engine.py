"""A papermill engine that runs cells in this process's own IPython shell.

A chain's notebooks then share one start-up and one set of workers, where a kernel for each would cost seconds.
"""

import io
import os
import sys
from base64 import b64encode
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

# jsonschema's optional check of web addresses, which no notebook needs, takes 0.7 s to import.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from nbformat import NotebookNode
from papermill.engines import Engine, papermill_engines
from traitlets.config import Config

NAME = "accident"
outputs: list[NotebookNode] = []  # of the cell that is running


def add_output(kind: str, data: dict[str, Any], metadata: dict[str, Any] | None, **more: Any) -> None:
    data = {name: b64encode(value).decode() if isinstance(value, bytes) else value for name, value in data.items()}
    outputs.append(NotebookNode(output_type=kind, data=data, metadata=metadata or {}, **more))


class Stream(io.TextIOBase):
    def __init__(self, name: str) -> None:
        self.name = name

    def write(self, text: str) -> int:
        if not outputs or outputs[-1].get("name") != self.name:
            outputs.append(NotebookNode(output_type="stream", name=self.name, text=""))
        outputs[-1].text += text
        return len(text)


class Displays(DisplayPublisher):
    def publish(self, data: Any, metadata: Any = None, *_: Any, **__: Any) -> None:
        add_output("display_data", data, metadata)

    def clear_output(self, wait: bool = False) -> None:
        outputs.clear()


class Results(DisplayHook):
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        add_output("execute_result", format_dict, md_dict, execution_count=self.prompt_count)


class Shell(InteractiveShell):
    def enable_gui(self, gui: str | None = None) -> None:
        """Inline figures need no event loop."""

    def _showtraceback(self, kind: Any, error: Any, lines: Any) -> None:
        outputs.append(NotebookNode(output_type="error", ename=kind.__name__, evalue=str(error), traceback=lines))


def shell() -> InteractiveShell:
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    config = Config({"HistoryManager": {"enabled": False}})
    return Shell.instance(config=config, display_pub_class=Displays, displayhook_class=Results)


class ShellEngine(Engine):
    @classmethod
    def execute_managed_notebook(cls, manager: Any, kernel_name: str, errors: list[BaseException], **_: Any) -> None:
        """The exception that ends the notebook, if any, is added to `errors`."""
        shell().reset(new_session=True)
        for index, cell in enumerate(manager.nb.cells):
            manager.cell_start(cell, index)
            if cell.cell_type == "code":
                outputs.clear()
                cell.execution_count = shell().execution_count
                with redirect_stdout(Stream("stdout")), redirect_stderr(Stream("stderr")):
                    result = shell().run_cell(cell.source, store_history=True)
                cell.outputs = list(outputs)
                errors += filter(None, [result.error_before_exec, result.error_in_exec])
            if errors:
                manager.cell_exception(cell, index)
                return
            manager.cell_complete(cell, index)


papermill_engines.register(NAME, ShellEngine)
