from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from exports import scripted_export
from scipy.special import softmax
from scripted import Scripted, noise, text_in
from sklearn.metrics import cohen_kappa_score

import unstick
from unstick.errors import UnstickError
from unstick.objectives import Objective
from unstick.programs.rule import Rule
from unstick.task import Task

SCALE = Task(concept="warmth", labels=["cold", "mild", "warm", "hot"], ordered=True)
STEPS = np.arange(4)


def timid(level):
    """Probabilities that rise with the level, and always peak at the second step."""
    return softmax(np.multiply.outer(0.2 * level, STEPS) + np.array([0, 3, 0, 0]), axis=-1)


def test_weighted_kappa_is_scikit_learns_and_no_answer_is_the_worst_one():
    gold, chosen = np.eye(4, dtype=bool)[np.random.default_rng(0).integers(4, size=(2, 90))]
    chosen[:50], objective = gold[:50], Objective.parse(None, SCALE)
    expected = cohen_kappa_score(gold.argmax(1), chosen.argmax(1), weights="quadratic")
    assert objective.value(gold, chosen) == pytest.approx(expected)
    assert objective.value(gold, chosen, np.arange(90) > 9) < expected - 0.1
    with pytest.raises(UnstickError, match="ordered = true"):
        Objective.parse("weighted-kappa", Task(labels=SCALE.names))


def test_cut_points_on_the_expected_score_are_about_the_best_there_are():
    rng, objective = np.random.default_rng(0), Objective.parse(None, SCALE)
    levels = rng.choice(4, 300, p=[0.4, 0.3, 0.2, 0.1])
    gold, probabilities = np.eye(4, dtype=bool)[levels], timid(levels + 0.7 * rng.normal(size=300))
    chosen, expected = (
        Rule.fit(probabilities, gold, objective).choose(probabilities),
        probabilities @ STEPS,
    )
    assert (np.diff(chosen.argmax(axis=1)[expected.argsort()]) >= 0).all()
    grid = combinations(np.quantile(expected, np.linspace(0.1, 0.98, 20)), 3)
    best = max(objective.value(gold, np.eye(4)[np.searchsorted(cuts, expected)]) for cuts in grid)
    assert objective.value(gold, chosen) > best - 0.005


def test_a_scale_is_compared_by_weighted_kappa_and_its_export_keeps_the_cuts(store):
    levels = np.arange(200) % 4
    texts = [f"{level} day {at}" for at, level in enumerate(levels)]
    rows = pd.DataFrame({"text": texts, "label": np.array(SCALE.names)[levels]})
    model = Scripted(
        lambda prompt, _: timid(int(text_in(prompt)[0]) + 0.5 * noise(text_in(prompt)))
    )
    result = scripted_export(model, data=rows, task=SCALE, train_size=120, test_size=80)
    table = result.table.set_index("condition")
    assert table.loc["zero-shot", "standing"] == "constant" and "weighted kappa" in result.summary
    won = result.predictions.query("condition == 'zero-shot+threshold'")
    gold, said = (won[name].map(SCALE.names.index) for name in ("gold", "prediction"))
    row = table.loc["zero-shot+threshold"]
    assert row["objective"] == row["weighted_kappa"] > 0.8
    assert row["kappa"] == pytest.approx(cohen_kappa_score(gold, said))
    assert row["mean_absolute_error"] == pytest.approx((gold - said).abs().mean())
    assert result.tables["agreement"]["value"][0] == pytest.approx(row["weighted_kappa"])
    assert (
        unstick.load("out/best", model)
        .annotate(won["text"])["prediction"]
        .equals(won["prediction"])
    )

    task = result.folder / "best" / "task.toml"
    task.write_text(task.read_text().replace("ordered = true", ""))
    with pytest.raises(UnstickError, match="was edited"):
        unstick.load("out/best", model)
