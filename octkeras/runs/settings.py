"""Every choice that a run makes, and the recipes that set them."""

import dataclasses
import difflib
import json
import math
import os
import tomllib
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from octkeras.contract import URGENCY, Enhancement, OctkerasError, Precision


class Range(NamedTuple):
    low: float
    high: float
    wording: str


Count = Annotated[int, Range(0, math.inf, "a whole number from 0")]
Positive = Annotated[int, Range(1, math.inf, "a whole number from 1")]
Amount = Annotated[float, Range(0, 1e9, "a number from 0")]
Fraction = Annotated[float, Range(0, 1, "a number from 0 to 1")]
Rate = Annotated[float, Range(0, 1 - 1e-9, "a number from 0 to below 1")]
Share = Annotated[float, Range(1e-9, 1 - 1e-9, "a number between 0 and 1, such as 0.95")]


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How the reliability layers are fitted. `docs/settings.md` explains each field."""

    coverage: Share | None = None
    class_conditional: bool = False
    max_risk: Share | None = None
    entropy_quantile: Share | None = 0.75
    max_spread: Amount | None = 0.15
    ood_quantile: Share | None = 0.97
    tolerant_rejection: bool = True
    always_refer: tuple[str, ...] = ()
    readable_head: bool | None = None
    novelty_quantile: Share | None = None
    other_disease_quantile: Share = 0.95

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = _convert(field.name, getattr(self, field.name), field.type)
            object.__setattr__(self, field.name, value)


@dataclass(frozen=True, kw_only=True)
class Settings(Rules):
    """A whole run. The defaults are DAVis-Net's; `docs/settings.md` explains each field.

    Values may be given as text, as the command line does: `Settings(epochs="10").epochs == 10`.
    """

    recipe: Literal["davisnet", "hybrid", "compact", "retina", "baseline", "custom"] = "davisnet"
    seed: Annotated[int, Range(0, 2**31 - 1, "a whole number from 0 to 2147483647")] = 42

    # Data
    split_by: Literal["patient", "image"] = "patient"
    validation_share: Share = 0.10
    calibration_share: Share = 0.15
    test_share: Rate = 0.10
    split_like: str | None = None
    size: Annotated[int, Range(32, 2048, "a whole number from 32 to 2048")] = 224
    enhancement: Enhancement = "none"
    augmentation: Literal["none", "paper", "scanners", "clinics"] = "paper"
    healthy: str = "NORMAL"
    spare_classes: tuple[str, ...] = ()
    double_minority: bool = True
    oversampling: Fraction = 0.0
    class_weights: bool = True
    cutmix: Fraction = 0.0

    # Network
    backbone: str = "vgg16"
    weights: str | None = "pretrained"
    start_from: str | None = None
    width: Annotated[float, Range(1 / 64, 1, "a number from 1/64 to 1")] = 1.0
    frozen_blocks: Count = 2
    crop_to_retina: bool = False
    standardize: bool = False
    dropout: Rate = 0.4
    transformer_blocks: Count = 4
    feed_forward: Positive = 512
    norm_first: bool = True
    activation: Literal["gelu", "relu"] = "gelu"

    # Fitting
    warmup_epochs: Count = 0
    epochs: Count = 40
    small_epochs: Count = 0
    batch_size: Annotated[int, Range(2, math.inf, "a whole number from 2")] = 32
    learning_rate: Annotated[float, Range(1e-12, math.inf, "a number above 0")] = 5e-4
    backbone_learning_rate: Amount | None = 5e-5
    weight_decay: Amount = 1e-4
    clip_norm: Amount | None = 1.0
    gamma: Amount = 2.0
    aux_weight: Amount = 0.3
    schedule: Literal["plateau", "cosine"] = "plateau"
    monitor: Literal["accuracy", "loss", "last"] = "accuracy"
    plateau_factor: Share = 0.5
    plateau_patience: Positive = 3
    patience: Positive | None = 7
    averaged_epochs: Positive = 1
    teachers: tuple[str, ...] = ()
    teacher_weight: Fraction = 0.7
    policy: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"] = "auto"
    xla: bool | None = None

    # Boosting
    head: Literal["softmax", "trees"] = "softmax"
    trees: Positive = 300
    tree_depth: Positive = 4
    tree_learning_rate: Fraction = 0.1
    tree_subsample: Fraction = 0.8

    # Verdict
    urgency: tuple[str, ...] = URGENCY
    mc_samples: Positive = 50
    reject_on: tuple[str, ...] | None = ("mid_features",)
    heatmap_on: str | None = "mid_features"
    unit_length: bool = True
    precision: Precision = "fp32"
    half_weights: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_risk and self.split_by == "image":
            raise OctkerasError(
                "A risk cannot be certified with `split_by='image'`, as one patient could be "
                "counted many times. Give patient ids, or leave out `max_risk`."
            )

    @classmethod
    def of(cls, recipe: str = "davisnet", /, **changes: object) -> Settings:
        """A recipe's settings, with changes: `Settings.of("hybrid", epochs=5)`."""
        if recipe not in RECIPES:
            raise OctkerasError(f"The recipe must be one of {', '.join(RECIPES)}, not {recipe!r}.")
        return cls().replace(**{"recipe": recipe, **RECIPES[recipe], **changes})

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> dict[str, Any]:
        """The settings that a TOML or JSON file names, such as a run's own `settings.json`."""
        parse = json.loads if Path(path).suffix.lower() == ".json" else tomllib.loads
        try:
            stated = {**parse(Path(path).read_text("utf-8-sig"))}
            stated = {**stated.get("settings", stated)}
            cls().replace(**stated)
        except OSError as error:
            raise OctkerasError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, TypeError) as error:
            raise OctkerasError(f"Cannot take settings from {path}: {error}") from error
        return stated

    def shares(self) -> dict[str, Any]:
        """The arguments of `split_dataset`."""
        return {
            "validation": self.validation_share,
            "calibration": self.calibration_share,
            "test": self.test_share,
            "by": self.split_by,
            "seed": self.seed,
        }

    def replace(self, **changes: Any) -> Settings:
        names = [field.name for field in dataclasses.fields(self)]
        for name in changes.keys() - set(names):
            close = difflib.get_close_matches(name, names, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"They are {', '.join(names)}."
            raise OctkerasError(f"There is no setting {name!r}. {hint}")
        return dataclasses.replace(self, **changes)


_COMPACT = {
    "backbone": "resnet18",
    "augmentation": "scanners",
    "epochs": 20,
    "batch_size": 16,
    "learning_rate": 1e-3,
    "backbone_learning_rate": 3e-4,
    "weight_decay": 0.02,
    "gamma": 0.0,
    "schedule": "cosine",
    "monitor": "last",
    "patience": None,
    "reject_on": ("layer2.1.relu", "mid_features"),
    "readable_head": True,
    "precision": "int8",
}
RECIPES: Mapping[str, Mapping[str, object]] = {
    "davisnet": {},
    "hybrid": {
        "backbone": "efficientnetv2-l",
        "frozen_blocks": 5,
        "double_minority": False,
        "cutmix": 0.5,
        "dropout": 0.38,
        "warmup_epochs": 5,
        "epochs": 20,
        "learning_rate": 1.59e-4,
        "backbone_learning_rate": None,
        "gamma": 1.36,
        "schedule": "cosine",
        "patience": None,
        "head": "trees",
        "mc_samples": 20,
    },
    "compact": _COMPACT,
    "retina": {
        **_COMPACT,
        "size": 352,
        "oversampling": 0.5,
        "averaged_epochs": 5,
        "augmentation": "clinics",
        "double_minority": False,
        "class_weights": False,
        "crop_to_retina": True,
        "standardize": True,
    },
    "custom": {
        "backbone_learning_rate": None,
        "gamma": 0.0,
        "reject_on": None,
        "heatmap_on": None,
    },
    "baseline": {
        "frozen_blocks": 0,
        "warmup_epochs": 5,
        "gamma": 0.0,
        "monitor": "loss",
        "plateau_factor": 0.2,
        "plateau_patience": 2,
        "patience": 5,
    },
}

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _convert(name: str, value: Any, kind: Any) -> Any:
    """`value`, which may be text, as the type that the field declares."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    text = str(value).strip().lower()
    if origin is typing.Union:
        return None if text == "none" else _convert(name, value, arguments[0])
    if origin is tuple:
        return tuple(filter(None, value.split(",")) if isinstance(value, str) else value)
    if kind is str:
        return os.fspath(value)
    try:
        if kind is bool:
            wording = "true or false"
            return _TRUTH[text]
        if origin is Literal:
            wording = f"one of {', '.join(arguments)}"
            return arguments[arguments.index(text)]
        number, (low, high, wording) = arguments
        if low <= number(text) <= high:
            return number(text)
    except KeyError, ValueError:
        pass
    raise OctkerasError(f"{name} must be {wording}, not {value!r}.")
