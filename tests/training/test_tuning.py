import runpy
import shlex
from pathlib import Path
from types import SimpleNamespace

import octkeras
from octkeras import experiments
from octkeras.training.tuning import tune


class PaperStudy:
    """Trains nothing. A trial scores more with more of each setting, so the best is a corner."""

    def __init__(self, *_):
        self.fitted = {}

    def trial(self, name, settings, test):
        assert self.fitted.setdefault(name, settings) == settings, "a Study would refuse this"
        score = 1000 * settings.learning_rate + settings.dropout + settings.gamma
        trial = SimpleNamespace(scores=lambda split: {"macro F1": score, "ECE": 0.0})
        trial.with_trees = lambda settings: trial
        return trial


def test_a_longer_search_retraces_a_shorter_one_and_fits_no_network_twice():
    study, settings = PaperStudy(), octkeras.Settings.of("hybrid")
    tune(study, settings, trials=4, tree_trials=1)
    best, table = tune(study, settings, trials=12, tree_trials=1)
    tried = table[["learning_rate", "dropout", "gamma"]].dropna()
    assert (best.learning_rate, best.dropout, best.gamma) == (1e-3, 0.5, 3)
    assert len(study.fitted) == len(tried.drop_duplicates()) < len(tried) == 12


def test_the_recipes_next_command_gives_the_settings_back(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(experiments, "Study", PaperStudy)
    main = runpy.run_path(Path(__file__).parents[2] / "recipes/tune.py")["main"]
    main("scans", tmp_path, {"always_refer": "CNV,wet AMD"}, trials=1, tree_trials=1)
    words = shlex.split(capsys.readouterr().out.split("--set")[1])
    settings = octkeras.Settings.of("hybrid", **dict(word.split("=") for word in words))
    assert settings.always_refer == ("CNV", "wet AMD")
