import subprocess
import sys

import pytest

from octkeras.cli.arguments import parser
from octkeras.cli.wording import as_options

MESSAGE = "Pass `split_by='image'` or `overwrite=True`, or choose another `out`."


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("train d --out o", "Pass --set split_by=image or --overwrite, or choose another --out."),
        ("calibrate m d --out o", "Pass --split-by image or --overwrite, or choose another --out."),
    ],
)
def test_a_keyword_is_spelled_as_each_command_takes_it(words, expected):
    assert as_options(MESSAGE, parser().parse_args(words.split()).grammar) == expected


def test_the_library_leaves_a_host_programs_logging_alone():
    program = """
import logging, os, warnings
os.environ.pop("TF_CPP_MIN_LOG_LEVEL", None)
import keras, keras_tuner, matplotlib.figure, onnxruntime.quantization, pandas, scipy.stats
import sklearn.metrics, tf2onnx, xgboost, huggingface_hub.file_download

def state():
    loggers = map(logging.getLogger, ("", "tensorflow", "tf2onnx", "absl", "octkeras"))
    settings = [(log.level, log.handlers[:], log.propagate) for log in loggers]
    return settings, warnings.filters[:], os.environ.get("TF_CPP_MIN_LOG_LEVEL")

before = state()
import octkeras
[getattr(octkeras, name) for name in octkeras.__all__]
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
