"""Say in the shell's terms what the library says in Python's."""

import argparse
import re
import shlex
from collections.abc import Mapping

_KEYWORD = re.compile(r"`([a-z_]+)(?:='?([^`']*)'?)?`")
_NEXT = {
    "demo": "train YOUR_SCANS --out runs/first",
    "train": "predict {out} SCANS --out verdicts.csv",
    "calibrate": "evaluate {out} OTHER_PATIENTS --out report",
    "finetune": "evaluate {out} OTHER_PATIENTS --out report",
    "export": "predict {out} SCANS --out verdicts.csv",
    "evaluate": "explain {model} SCANS --out explained",
    "predict": "explain {model} SCANS --out explained",
}


def as_options(text: str, command: argparse.ArgumentParser) -> str:
    """Rewrite the keywords that a message quotes, such as `coverage=0.9`, as the command's options.

    >>> command = argparse.ArgumentParser()
    >>> _ = command.add_argument("--split-by")
    >>> as_options("Pass `split_by='image'`.", command)
    'Pass --split-by image.'
    """
    options = set(re.findall(r"--[a-z-]+", command.format_usage()))

    def rewrite(match: re.Match[str]) -> str:
        name, value = match.groups()
        if (option := f"--{name.replace('_', '-')}") in options:
            return option if value in (None, "True") else f"{option} {value}"
        if value is None:
            return name
        if value in ("True", "False", "None"):
            value = value.lower()
        return f"--set {name}={value}" if "--set" in options else f"{name}={value}"

    return _KEYWORD.sub(rewrite, text)


def next_command(command: str, options: Mapping[str, object]) -> list[str]:
    """The line that follows a command's summary, if it has one."""
    quoted = {name: shlex.quote(str(value)) for name, value in options.items()}
    return [f"Next: octkeras {_NEXT[command].format_map(quoted)}"] if command in _NEXT else []
