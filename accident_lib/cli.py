"""The commands behind the Makefile's targets, and `accident init`. Each imports only what it needs."""

import argparse
import os
import sys
from importlib import import_module

from accident_lib.errors import RunError
from accident_lib.lifetime import end_with, stop_children

TARGETS = {
    "commands": ["demo", "submission", "score", "decide", "serve", "clean"],
    "studies": ["analysis", "figures", "report"],
    "ablations": ["ablation"],
    "benchmark": ["bench"],
    "kaggle_site": ["data", "submit"],
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="accident", description="`accident init DIR`, then `make help` in DIR.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="init")
    commands.add_parser("init", help="lay out the notebooks, presets and Makefile").add_argument(
        "folder", metavar="DIR"
    )
    modules = {target: module for module, targets in TARGETS.items() for target in targets}
    for target in modules:
        commands.add_parser(target)  # its settings are Make's variables, in the environment
    arguments = parser.parse_args()
    try:
        if arguments.command == "init":
            import_module("accident_lib.workspaces").lay_out(arguments.folder)
        else:
            end_with(os.getppid())
            getattr(import_module(f"accident_lib.{modules[arguments.command]}"), arguments.command)()
    except (RunError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        stop_children()
        sys.exit("Stopped. Finished clips are kept: the same command goes on from here.")
