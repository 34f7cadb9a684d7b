from dataclasses import replace

import numpy as np
import pandas as pd

from octkeras.deploy.predictor import Predictor
from octkeras.evaluation.run_report import Request, report_on
from octkeras.runs.model_files import ModelFiles


def test_trees_are_reported_without_keras_weights_when_nothing_is_explained(simulate, tmp_path):
    evidence = simulate(("A", "B"), scans=8, skill=30)
    outputs = {**evidence.outputs, "embedding": np.zeros((8, 3))}
    predictor = Predictor(replace(evidence.metadata, head="trees"), lambda scans: outputs)
    table = pd.DataFrame(
        {
            "path": "a.png",
            "frame": 0,
            "marked": False,
            "note": "",
            "label": evidence.labels,
            "patient": evidence.patients,
        }
    )
    files = ModelFiles("trees", keras=tmp_path / "never-opened.keras")
    request = Request(title="", per_class=0)
    metrics = report_on(files, predictor, table, np.zeros((8, 4, 4, 1)), request, tmp_path)
    assert metrics["heads"] is None
    assert any(line.startswith("The trees against") for line in metrics["omitted"])
