"""Conditions and measures in plain words."""

from collections.abc import Mapping
from typing import Any

from unstick.objectives import WEIGHTED_KAPPA

CONDITIONS = {
    "zero-shot": "a prompt with only the question and the labels",
    "definition": "a prompt with your definition",
    "few-shot": "a prompt with a few examples",
    "few-shot-definition": "a prompt with your definition and a few examples",
    "rules": "a prompt with your definition and your rules",
    "many-shot": "a prompt with your definition and dozens of random examples",
    "reasoning": "a prompt that has the model write its reasoning first",
    "bootstrap": "a prompt with examples that DSPy's BootstrapFewShot chose",
    "mipro": "a prompt whose instruction and examples DSPy's MIPROv2 chose",
    "gepa": "a prompt whose instruction DSPy's GEPA revised",
    "race": "a prompt with the rules and examples that helped on held-out rows",
    "retrieval": "a prompt that shows the labelled rows most like each text",
    "supervised": "a small classifier trained on your labels, with no language model",
    "panel": "a small classifier trained on your labels, which also consults the model",
    "majority-class": "the commonest label, for every text",
}
KINDS = {
    "hand-written": "a hand-written prompt or module",
    "optimized": "a prompt that an optimizer found",
    "trained": "a Program with trained parts",
    "misaligned": "a prompt with another concept's definition",
}
TERMS = {
    "accuracy": "The share of the test items that are labelled rightly.",
    "macro_f1": "The mean over the labels of F1, which joins precision and recall. 1 is perfect.",
    "micro_f1": "F1 over all labels' decisions together.",
    "jaccard": "The overlap of the given labels with the gold ones, averaged over the items.",
    "kappa": "Cohen's kappa: agreement with the gold labels beyond chance. 0 is chance, 1 perfect.",
    "weighted_kappa": "Kappa in which an error counts by the square of its steps along the scale.",
    "mean_absolute_error": "How many steps of the scale an answer is off, on average. 0 is best.",
    "auroc": "How well the probabilities rank the items, whatever the threshold. 0.5 is guessing.",
    "rescue": "The share of zero-shot's errors that a condition fixes.",
    "corruption": "The share of zero-shot's right answers that a condition breaks.",
    "net_gain": "Answers fixed less answers broken, as a share of all.",
}


def in_plain_words(row: Mapping[str, Any]) -> str:
    """What a row of the results is. `compare` may have put an id after its name."""
    words = CONDITIONS.get(row["base_condition"].partition(" (")[0]) or KINDS[row["kind"]]
    has_threshold = row["condition"] != row["base_condition"]
    return f"{words}, and a threshold fitted on your labels" if has_threshold else words


def measure_name(objective: str) -> str:
    if objective == WEIGHTED_KAPPA:
        return "weighted kappa"
    return objective.replace("f1", "F1", 1) if "f1" in objective.partition(":")[0] else objective
