"""The `accident` command, and the commands behind the Makefile's targets. Only this package reads Make's variables."""

import argparse
import os
import sys
from importlib import import_module

from accident_lib.cli.invocation import TARGETS, Invocation
from accident_lib.errors import RunError
from accident_lib.runtime.processes import end_with, stop_children


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="accident", description="When, where and what kind of collision a clip holds.")
    commands = top.add_subparsers(dest="command", required=True, metavar="{predict,init}")
    predict = commands.add_parser("predict", help="print the answer for each video")
    predict.add_argument("paths", metavar="PATH", nargs="+", help="a video, a folder of videos or a dataset")
    predict.add_argument("--preset", default="motion", help="the method (default: motion)")
    predict.add_argument("--model", default="", help="the model to ask, as with --preset focus")
    predict.add_argument("--params", metavar="FILE", help="a YAML file of overrides")
    predict.add_argument(
        "--set", metavar="NAME=VALUE", action="append", default=[], help="a parameter or a setting, such as reach=30"
    )
    predict.add_argument("--save", metavar="DIR", help="write a video of the probable crashes of each clip there")
    predict.add_argument("--json", action="store_true", help="print a line of JSON for each video")
    init = commands.add_parser("init", help="lay out the notebooks, presets and Makefile, or upgrade them")
    init.add_argument("folder", metavar="DIR")
    for target in TARGETS:
        commands.add_parser(target).add_argument("assignments", metavar="NAME=VALUE", nargs="*")
    return top


def run_target(name: str, assignments: list[str]) -> None:
    target = TARGETS[name]
    given = Invocation(name, assignments)
    try:
        if target.executes_notebooks:
            given.executor.start()  # its imports then overlap with this process's
        getattr(import_module(f"accident_lib.cli.{target.module}"), name)(given)
    finally:
        given.executor.stop()


def main() -> None:
    arguments = parser().parse_args()
    try:
        if arguments.command == "init":
            import_module("accident_lib.cli.workspace").lay_out(arguments.folder)
        elif arguments.command == "predict":
            import_module("accident_lib.cli.predict").predict(arguments)
        else:
            end_with(os.getppid())
            run_target(arguments.command, arguments.assignments)
    except (RunError, OSError) as error:
        stop_children()
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        stop_children()
        sys.exit("Stopped. Finished clips are kept: the same command goes on from here.")
