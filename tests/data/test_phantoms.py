import numpy as np
from sklearn.linear_model import LogisticRegression

from octkeras.data.listing import list_dataset
from octkeras.data.phantoms import CLASSES, draw_phantom, write_phantoms
from octkeras.data.prepare import prepare


def test_phantoms_are_a_data_set_of_patients_who_take_the_classes_in_turn(tmp_path):
    table = list_dataset(write_phantoms(tmp_path, patients=6, scans_per_patient=2))
    assert len(table) == 12
    patients = table.groupby("label")["patient"].nunique().to_dict()
    assert patients == {"CNV": 2, "DME": 2, "DRUSEN": 1, "NORMAL": 1}


def test_a_linear_model_tells_the_classes_apart():
    rng = np.random.default_rng(0)
    labels = CLASSES * 50
    scans = [prepare(draw_phantom(label, rng), (32, 32)).ravel() / 255 for label in labels]
    model = LogisticRegression(max_iter=500).fit(scans[:160], labels[:160])
    assert model.score(scans[160:], labels[160:]) > 0.9
