"""The template `method-comparison` runs as the manual says, and chooses as scikit-learn itself would."""

import numpy as np
import pytest
from lab import Lab
from manual import blocks

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")]


def tuned_by_scikit_learn(folder):
    """Return the learning rate that a grid search picks for the linear model, and its test accuracy."""
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    files = [folder / f"{split}.csv" for split in ("train", "validation", "test")]
    train, validation, test = (np.loadtxt(file, delimiter=",", skiprows=1) for file in files)
    assert len({*train[:, 0], *validation[:, 0], *test[:, 0]}) == len(train) + len(validation) + len(test)
    both = np.vstack([train, validation])
    model = make_pipeline(StandardScaler(), MLPClassifier((), batch_size=32, max_iter=40, random_state=0))
    grid = {"mlpclassifier__learning_rate_init": [0.001, 0.01, 0.1]}
    split = PredefinedSplit([-1] * len(train) + [0] * len(validation))
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=split, refit=False)
    best = search.fit(both[:, 2:], both[:, 1]).best_params_
    accuracies = []
    for seed in (1, 2, 3):
        model.set_params(**best, mlpclassifier__random_state=seed).fit(train[:, 2:], train[:, 1])
        accuracies.append(model.score(test[:, 2:], test[:, 1]))
    return best["mlpclassifier__learning_rate_init"], np.mean(accuracies)


def test_it_sweeps_chooses_tests_and_gives_a_table(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    lines = blocks("docs/how-to/choices.md", "sh")[0].splitlines()
    init, *commands = (line.partition("#")[0].split()[1:] for line in lines if line.startswith("prereg"))
    Lab(tmp_path)(*init)
    study = Lab(tmp_path / "comparison")
    *_, table = (study(*command).out for command in commands)

    audit = study.audit()
    assert (audit["standing"], audit["warnings"]) == ("confirmatory", [])
    winners = {item["cell"]: item["chosen"]["ranking"][0]["values"]["lr"] for item in audit["choices"]}
    accuracies = {tuple(value["group"].values()): value["value"] for value in audit["estimates"]["accuracy"]}
    for name in ("wine", "breast_cancer", "digits"):
        rate, accuracy = tuned_by_scikit_learn(study.root / "data" / name)
        assert float(winners[f"dataset={name},method=linear"]) == rate
        assert accuracies[name, "linear"] == pytest.approx(accuracy)
        assert f"| {name} | {accuracy:.3f} \\[" in table
    assert "| dataset | linear | mlp |" in table and "look 1 at the held-out set" in table
    assert r"\label{tab:results-1-accuracy}" in study("report", "--format", "results-latex").out
    assert study.clone()("verify", "--recompute", "--json").json["recomputed"]["choices"] == 6
