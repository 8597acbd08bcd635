"""How narrow the corrected intervals are on real rows, beside the sheet alone and ppi-python.

python benchmarks/estimates.py [--model MODEL] [--condition NAME]

A Program learns from GameTox's training rows and labels a random part of the file, with repeats.
Sheets are drawn from that part again and again, and filled with the file's own labels.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd
import ppi_py
from scipy.special import logit

import unstick
from unstick.corpus.estimation.correction import Coded, Correction
from unstick.corpus.estimation.regression import regress
from unstick.data.catalog import find_benchmark
from unstick.evaluation.uncertainty import wilson

ROWS, LABELS, ROUNDS = 10_000, 200, 400


def annotated(model: str, condition: str, folder: str) -> pd.DataFrame:
    result = unstick.optimize("gametox", model=model, conditions=condition, out=folder, quiet=True)
    rows = find_benchmark("gametox").read()[1].query("label != '' and message != ''")
    rows = rows.sample(ROWS, random_state=0, ignore_index=True)
    truth = np.where(rows["label"] == "0.0", "normal", "toxic")
    return unstick.annotate(rows[["message"]].assign(truth=truth), result.best, quiet=True)


def shares(corpus: pd.DataFrame, export: str) -> None:
    truth, found = 1.0 * (corpus["truth"] == "toxic").to_numpy(), []
    for seed in range(ROUNDS):
        for name, uniform in ("doubtful rows first", False), ("equal chances", True):
            sheet = unstick.sample(corpus, LABELS, seed=seed, uniform=uniform, quiet=True)
            at = sheet["row"].to_numpy() - 1
            sheet["label"] = corpus["truth"].to_numpy()[at]
            row = unstick.estimate(corpus, sheet, export, quiet=True).iloc[0]
            found.append((name, row["share_low"], row["share_high"]))
        alone, said = wilson(truth[at].mean(), LABELS), probabilities(corpus)
        found.append(("the sheet alone", alone.low, alone.high))
        peer = ppi_py.ppi_mean_ci(truth[at], said[at], np.delete(said, at), alpha=0.05)
        found.append(("ppi-python, equal chances", *np.ravel(peer)))
    table = pd.DataFrame(found, columns=["way", "low", "high"])
    table["covers"] = (table["low"] <= truth.mean()) & (truth.mean() <= table["high"])
    means = table.eval("width = high - low").groupby("way")[["covers", "width"]].mean()
    means["worth, in sheets"] = (means["width"]["the sheet alone"] / means["width"]) ** 2
    print(
        f"The share is {truth.mean():.3f}. The predictions have",
        corpus["prediction"].value_counts(normalize=True),
    )
    print(means.round(3))


def regressions(corpus: pd.DataFrame) -> None:
    """On the same inputs: the probabilities as they are, and no power tuning."""
    truth, said = 1.0 * (corpus["truth"] == "toxic").to_numpy(), probabilities(corpus)
    design = pd.DataFrame({"intercept": 1.0, "length": np.log(corpus["message"].str.len())})
    at, terms = np.random.default_rng(0).choice(len(corpus), 1000, replace=False), design.to_numpy()
    coded = Coded(at, truth[at], np.full(len(at), len(at) / len(corpus)))
    outcome = Correction(logit(said), coded, np.zeros(len(at))).outcome()
    given = terms[at], truth[at], said[at], terms, said
    for linear, peer in (True, ppi_py.ppi_ols_ci), (False, ppi_py.ppi_logistic_ci):
        ours = regress(design, (outcome, outcome), said, linear=linear)[["term", "low", "high"]]
        low, high = peer(*given, alpha=0.05, lam=1)
        print("linear" if linear else "logistic", ours.assign(ppi_low=low, ppi_high=high), sep="\n")


def probabilities(corpus: pd.DataFrame) -> np.ndarray:
    sure = corpus["confidence"].fillna(0.5).clip(1e-6, 1 - 1e-6).to_numpy()
    return np.where(corpus["prediction"] == "toxic", sure, 1 - sure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="hf/HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--condition", default="panel")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        labelled = annotated(asked.model, asked.condition, out)
        regressions(labelled)
        shares(labelled, f"{out}/best")
