"""Time each feature beside its peer or its floor, and print one Markdown table.

Each job runs in a fresh process. Python rows leave out imports; CLI rows are the whole command.
The exit status is 1 if a feature failed. A missed target is marked, and is no failure.
"""

import argparse
import importlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

import octkeras
from benchmarks import table
from benchmarks.bench import COMPACT, Bench
from benchmarks.inputs import Inputs

DEFAULT = (
    *("startup", "audit", "predict", "eyes", "monitor", "verdict", "serve"),
    *("explain", "calibrate", "evaluate", "export", "train"),
)
SLOW = ("finetune", "archive", "overhead", "mapie", "pipeline", "accuracy", "memory")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "features",
        nargs="*",
        metavar="FEATURE",
        help=f"default: {', '.join(DEFAULT)}; slow, and only on request: {', '.join(SLOW)}",
    )
    add("--model", default=COMPACT, help="a run folder or a model's name; default: %(default)s")
    add("--scans", type=positive, default=2000, help="in a large input; default: %(default)s")
    add("--seed", type=int, default=0, help="of the inputs; default: %(default)s")
    add("--data", metavar="REAL_SCANS", help="labelled images that are new to the model")
    add("--full", action="store_true", help="give costly features every interface on every input")
    add("--rounds", type=positive, help="turns a job takes; default: 1 to 5, by its length")
    add("--also", nargs="+", default=[], metavar="MODEL", help="more for verdict and overhead")
    add(
        "--bare",
        choices=("keras", "converter"),
        default="keras",
        help="who exports overhead's bare network; Keras needs over 24 GB for EfficientNetV2-L",
    )
    add("--set", nargs="+", default=[], metavar="NAME=VALUE", help="settings for training")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    options = parser().parse_args()
    if unknown := [name for name in options.features if name not in DEFAULT + SLOW]:
        parser().error(f"FEATURE is one of {', '.join(DEFAULT + SLOW)}, not {unknown[0]!r}.")
    metadata = octkeras.load(options.model).metadata
    print(table.HEADER, flush=True)
    with tempfile.TemporaryDirectory(prefix="octkeras-benchmarks-") as scratch:
        bench = Bench(
            model=options.model,
            metadata=metadata,
            inputs=Inputs(Path(scratch), options.seed, options.data, metadata.classes),
            scans=options.scans,
            full=options.full,
            rounds=options.rounds,
            also=options.also,
            bare=options.bare,
            settings=dict(pair.partition("=")[::2] for pair in options.set),
        )
        passed = [show(name, bench) for name in options.features or DEFAULT]
    return int(not all(passed))


def show(feature: str, bench: Bench) -> bool:
    """Print a feature's rows, and tell whether it reached its end."""
    started = time.perf_counter()
    try:
        for row in importlib.import_module(f"benchmarks.features.{feature}").rows(bench):
            print(row, flush=True)
    except Exception as error:
        traceback.print_exc()
        print(table.failure(feature, error), flush=True)
        return False
    if not sys.stdout.isatty():  # on a terminal, this would break up the table
        print(f"{feature} took {time.perf_counter() - started:.0f} s.", file=sys.stderr)
    return True


if __name__ == "__main__":
    sys.exit(main())
