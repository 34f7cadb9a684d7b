"""The public Keras layers. Importing this registers all that `keras.saving.load_model` needs."""

from octkeras.models.cbam import CBAM
from octkeras.models.correction import Correction
from octkeras.models.dinov2 import LayerScale
from octkeras.models.framing import CropToWindow, FillMargins, RetinaWindow, Standardize
from octkeras.models.scaling import ScanScaling
from octkeras.models.transformer import LearnedPositions, SelfAttention
from octkeras.models.trees import TreeEnsemble
from octkeras.reliability.conformal import ConformalSets
from octkeras.reliability.grad_cam import GradCAM
from octkeras.reliability.mahalanobis import MahalanobisScore
from octkeras.reliability.mc_dropout import MCDropout
from octkeras.reliability.probe import LesionMap, Probe
from octkeras.reliability.tail import Tail
from octkeras.reliability.temperature import TemperatureScaling
from octkeras.reliability.triage import Triage
from octkeras.training.losses import FocalLoss
from octkeras.training.optimizer import TwoRateAdamW

__all__ = [
    "CBAM",
    "ConformalSets",
    "Correction",
    "CropToWindow",
    "FillMargins",
    "FocalLoss",
    "GradCAM",
    "LayerScale",
    "LearnedPositions",
    "LesionMap",
    "MCDropout",
    "MahalanobisScore",
    "Probe",
    "RetinaWindow",
    "ScanScaling",
    "SelfAttention",
    "Standardize",
    "Tail",
    "TemperatureScaling",
    "TreeEnsemble",
    "Triage",
    "TwoRateAdamW",
]
