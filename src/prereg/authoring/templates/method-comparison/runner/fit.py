"""Train one classifier, and write a row for each item that it is scored on."""

import argparse
import csv
import os
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

HIDDEN_LAYERS = {"linear": (), "mlp": (64,)}
EPOCHS = 40


def load(path):
    """Return the item numbers, the labels and the features in a table."""
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--method", choices=HIDDEN_LAYERS, required=True)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--train", required=True)
    parser.add_argument("--score", required=True)
    options = parser.parse_args()

    # Every model gets the same number of epochs, whether or not it has converged by then.
    warnings.simplefilter("ignore", ConvergenceWarning)
    network = MLPClassifier(
        HIDDEN_LAYERS[options.method],
        learning_rate_init=options.lr,
        batch_size=32,
        max_iter=EPOCHS,
        random_state=options.seed,
    )
    _, labels, features = load(options.train)
    model = make_pipeline(StandardScaler(), network).fit(features, labels)

    items, labels, features = load(options.score)
    chances = model.predict_proba(features)
    is_correct = chances.argmax(axis=1) == labels
    losses = -np.log(chances[np.arange(len(labels)), labels].clip(1e-12))
    with Path(os.environ["PREREG_OUT"], "predictions.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["item", "correct", "loss"])
        writer.writerows(zip(items, is_correct, losses, strict=True))


if __name__ == "__main__":
    main()
