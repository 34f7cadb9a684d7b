"""The command line that the recipes share."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from octkeras.cli import DONE, guarded
from octkeras.cli.arguments import HELP, add_set


def script_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser of `DATA --out DIR [--set NAME=VALUE ...]`, to which a script adds its own."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", metavar="DATA", help=HELP["data"])
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="finished work in it is kept"
    )
    add_set(parser)
    return parser


def run_script(main: Callable[..., None], parser: argparse.ArgumentParser) -> None:
    """Call `main` with the arguments by name, and any `--set` as the dict `changes`. Then exit."""
    options = vars(parser.parse_args())
    if takes_settings := "set" in options:
        options["changes"] = dict(options.pop("set") or ())

    def work() -> int:
        main(**options)
        return DONE

    sys.exit(guarded(work, parser, resumes=takes_settings))
