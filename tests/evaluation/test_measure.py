import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as reference

from octkeras.contract import Decision, OctkerasError
from octkeras.evaluation.measure import measure
from octkeras.evaluation.summary import summary_lines


def summary(evidence):
    return "\n".join(summary_lines(measure(evidence)))


def test_accuracy_counts_rejected_scans_and_unknown_classes(simulate):
    evidence = simulate(("A", "B"), labels=("A", "B", "NEW"), scans=90, skill=30)
    assert (evidence.outputs["decision"] == Decision.REJECT).any()
    found = measure(evidence)
    assert type(found["accuracy"]) is float
    assert found["accuracy"] == pytest.approx(2 / 3)
    assert found["data"]["unknown"] == ["NEW"]
    assert sum(found["classification"]["confusion"]["NEW"]) == 30
    assert found["conformal"]["coverage"]["by_scan"]["total"] == 60
    assert found["calibration"]["after"]["nll"] == pytest.approx(0, abs=1e-6)


def test_metrics_are_strict_json_repeatable_and_name_no_patient(simulate):
    evidence = simulate(labels=("CNV", "DME"))
    evidence = replace(evidence, patients=np.char.add("patient-", evidence.patients))
    text = json.dumps(measure(evidence), allow_nan=False)
    assert json.loads(text) == measure(evidence)
    assert json.loads(text)["classification"]["by_class"]["NORMAL"]["recall"]["value"] is None
    assert "patient-" not in text


def test_confusion_and_calibration_describe_the_deployed_outputs(simulate):
    evidence = simulate(skill=1.5)
    found, probabilities = measure(evidence), evidence.outputs["probabilities"]
    expected = reference.confusion_matrix(evidence.truth, probabilities.argmax(axis=1))
    assert list(found["classification"]["confusion"].values()) == expected.tolist()
    nll = reference.log_loss(evidence.truth, probabilities)
    assert found["calibration"]["after"]["nll"] == pytest.approx(nll, rel=1e-4)


def test_sweep_uses_the_stored_floors_and_names_the_level_out_of_reach(simulate):
    evidence = simulate(skill=1.5)
    found = measure(evidence)["conformal"]
    of_truth = evidence.outputs["probabilities"][np.arange(240), evidence.truth]
    assert found["sweep"]["0.9"]["by_scan"]["count"] == np.sum(of_truth >= 0.6)
    assert found["out_of_reach"] == [0.99]


def test_attention_is_scored_on_its_own_rows(simulate):
    maps = np.zeros((2, 4, 4))
    maps[0, 1, 1] = maps[1, 0, 0] = 1
    found = measure(simulate(attention=(np.array([3, 6]), maps)))["localisation"]["attention"]
    means = {name: one["all"]["mean"] for name, one in found["by_class"].items()}
    assert means == {"CNV": None, "DME": 1, "DRUSEN": 0, "NORMAL": None}


def test_heads_are_compared_scan_by_scan(simulate):
    evidence = simulate(skill=1.5)
    found = measure(replace(evidence, softmax_logits=np.eye(4)[evidence.truth]))["heads"]
    assert found["softmax_accuracy"] == 1
    assert found["mcnemar"]["only_first"] == 0
    assert found["mcnemar"]["only_second"] == np.sum(~evidence.correct) > 0


def test_a_split_by_image_is_the_first_thing_said(simulate):
    evidence = simulate(notes=("Two files were unreadable.",))
    leaky = replace(evidence, metadata=replace(evidence.metadata, split_by="image"))
    first, second, *_ = summary_lines(measure(leaky))
    assert "split by image" in first
    assert second == "Two files were unreadable."
    assert "split by image" not in summary(evidence)


def test_summary_says_when_a_promise_is_broken(simulate):
    def certified(skill):
        evidence = simulate(skill=skill)
        fitted = replace(evidence.metadata.fitted, max_risk=0.01)
        return summary(replace(evidence, metadata=replace(evidence.metadata, calibration=fitted)))

    poor, good = certified(0.5), certified(5)
    for warning in ("clearly short of", "clearly below the target", "clearly exceed"):
        assert warning in poor
        assert warning not in good


def test_evidence_must_have_one_row_a_scan(simulate):
    with pytest.raises(OctkerasError, match="240 labels, but patients has 3"):
        replace(simulate(), patients=np.array([*"abc"]))


def test_a_model_that_gives_nan_is_refused(simulate):
    with pytest.raises(OctkerasError, match="ood_score is NaN"):
        simulate(ood_outputs={"ood_score": np.array([1, np.nan])})
