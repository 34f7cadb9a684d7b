"""The command line's grammar. An option that is not given keeps the function's own default."""

import argparse

from octkeras import __version__
from octkeras.contract import NOTICE

HELP = {
    "model": "retina, kermany-compact, kermany-davisnet, a run folder, or a .keras or .onnx file",
    "data": "class folders, a CSV of path and label, or a TOML file of several sources",
}
_RECIPES = ("davisnet", "hybrid", "compact", "retina", "baseline")
_PRECISIONS = ("fp32", "fp16", "int8")


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        "octkeras",
        description="Retinal OCT classification that knows when not to trust itself.",
        epilog=f"Exit status: 0 done, 1 some inputs failed, 2 nothing could be done, "
        f"3 monitor found drift. {NOTICE}",
    )
    root.add_argument("--version", action="version", version=f"octkeras {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *positionals: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS
        )
        sub.set_defaults(grammar=sub)
        for word in positionals:
            if word == "scans":
                sub.add_argument(word, nargs="+", metavar="SCAN_OR_FOLDER")
            else:
                sub.add_argument(word, metavar=word.upper(), help=HELP[word])
        return sub

    add = command("demo", "run the whole path on synthetic scans").add_argument
    add("--out", metavar="DIR", help="default: octkeras-demo")

    add = command("audit", "check a data set for leakage", "data").add_argument
    add("--json", action="store_true", help="list every fault by name, as JSON")

    train = command("train", "train, calibrate, export and report", "data")
    add = train.add_argument
    add("--out", metavar="RUN", required=True)
    add("--recipe", choices=_RECIPES, help="default: davisnet")
    add("--config", metavar="FILE", help="settings in TOML, or a run's settings.json")
    add_set(train)
    add("--overwrite", action="store_true", help="replace a run at RUN")

    add = command("calibrate", "fit the thresholds to new data", "model", "data").add_argument
    add("--out", metavar="RUN", required=True)
    add("--coverage", type=float, help="such as 0.99; default: the model's own")
    add("--class-conditional", action=argparse.BooleanOptionalAction, help="cover each class")
    add("--max-risk", type=float, metavar="R", help="certify this error among trusted scans")
    add("--always-refer", nargs="*", action="extend", metavar="CLASS", help="never trust these")
    add("--precision", choices=_PRECISIONS, help="default: the model's own")
    add("--refit-rejection", action="store_true", help="make these scans the familiar ones")
    add("--by", choices=("scan", "eye"), help="what the labels are of; default: as the data show")
    add("--spare-classes", nargs="+", metavar="CLASS", help="learn to refer these other diseases")
    add("--split-by", choices=("patient", "image"), help="image, if patient ids are lost")
    add("--overwrite", action="store_true", help="replace a run at RUN")

    add = command("evaluate", "write a report on labelled scans", "model", "data").add_argument
    add("--out", metavar="DIR", required=True)
    add("--ood", metavar="FOLDER", help="images that ought to be rejected")
    add("--by", choices=("scan", "eye"), help="what the labels are of; default: as the data show")
    add("--score-cam", action="store_true", help="add Grad-CAM, Grad-CAM++ and Score-CAM")
    add("--faithfulness", type=int, metavar="N", help="scans a class to explain; default: 10")

    add = command("predict", "give each scan a verdict", "model", "scans").add_argument
    add("--out", metavar="FILE", help=".csv or .json; default: CSV on standard output")
    add("--by", choices=("scan", "eye", "volume"), help="what a row is of; default: scan")

    add = command("monitor", "check unlabelled scans for drift", "model", "scans").add_argument
    add("--out", metavar="DIR", required=True)
    add("--label", type=int, metavar="N", help="scans to list for labelling; default: 100")

    add = command("finetune", "adapt a model from a few labels", "model", "data").add_argument
    add("--out", metavar="RUN", required=True)
    add("--drop", nargs="+", action="extend", metavar="CLASS", help="old classes to leave out")
    add("--coverage", type=float, help="default: the highest that the patients support")
    add("--overwrite", action="store_true", help="replace a run at RUN")

    add = command("explain", "show what the model looked at", "model", "scans").add_argument
    add("--out", metavar="DIR", required=True)
    methods = ("lesion-map", "grad-cam", "grad-cam++", "score-cam")
    add("--method", dest="methods", nargs="+", action="extend", choices=methods)
    add("--layer", dest="layers", nargs="+", action="extend", metavar="NAME", help="as cbam1")
    add("--no-internals", dest="internals", action="store_false", help="no attention or SHAP")

    add = command("export", "write the whole verdict as ONNX", "model").add_argument
    add("--out", metavar="FILE.onnx", required=True)
    add("--format", choices=("onnx", "saved-model"), help="saved-model: a folder for TF Serving")
    add("--precision", choices=_PRECISIONS, help="of the trunk; default: the model's own")
    add("--coverage", type=float, help="another than the run's, fitted on its own splits")
    add("--data", metavar="DATA", help="where the run's scans are now, if they have moved")

    add = command("serve", "serve a REST API and a page", "model").add_argument
    add("--host", help="default: 127.0.0.1; beyond loopback, set the variable OCTKERAS_TOKEN")
    add("--port", type=int, metavar="N", help="default: 8000; 0 takes a free one")
    add("--max-upload-mb", type=int, metavar="MB", help="the largest request; default: 512")
    add("--queue", type=int, metavar="N", help="requests taken at once; default: 64")
    return root


def add_set(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--set", type=_pair, nargs="+", action="extend", metavar="NAME=VALUE", help="as epochs=10"
    )


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as epochs=10, not {text!r}")
    return name.strip().replace("-", "_"), value
