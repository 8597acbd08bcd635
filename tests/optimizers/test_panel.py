import numpy as np
import pandas as pd
import pytest
from scripted import TASK, Scripted, as_training, chat, judge, noise, text_in

from unstick.objectives import Objective
from unstick.optimizers.panel.optimizer import PanelOptimizer
from unstick.optimizers.setup import Setup
from unstick.optimizers.supervised import supervised
from unstick.programs.examples import as_examples
from unstick.programs.handwritten import hand_written


def fit(script, rows, **options):
    start = hand_written(TASK, Scripted(script), TASK.definition)
    return PanelOptimizer(**options).compile(start, trainset=as_examples(rows))


def accuracy(program, rows):
    return (program.annotate(rows)["prediction"] == rows["gold"]).mean()


def opaque(count):
    """Rows whose label cannot be read from their words: only a script knows it."""
    texts = [f"message {number}" for number in range(count)]
    return pd.DataFrame({"text": texts, "beside": "", "gold": [label_of(text) for text in texts]})


def label_of(text):
    return "toxic" if noise(f"label {text}") > 0 else "normal"


def knows(skill):
    def script(prompt, words):
        text = text_in(prompt)
        odds = skill(prompt) * (1 if label_of(text) == "toxic" else -1) + noise(prompt)
        return 1 / (1 + np.exp(-odds)), 1 / (1 + np.exp(odds))

    return script


def test_what_the_memory_settles_is_not_asked():
    rows = as_training(chat(460))
    panel = fit(judge(lambda prompt: 0.2), rows[:400])
    asked = len(panel.model.asked)
    assert accuracy(panel, rows[400:]) == 1
    assert len(panel.model.asked) - asked <= 6


def test_with_few_labels_it_leans_on_the_models_own_answer():
    rows = opaque(216)
    assert accuracy(fit(knows(lambda prompt: 3.0), rows[:16]), rows[16:]) > 0.93


def test_a_clause_of_the_definition_becomes_a_question_and_its_contribution_shows():
    rows = opaque(300)
    panel = fit(knows(lambda prompt: 3.0 if '"mocks a player"' in prompt else 0.0), rows[:200])
    strongest = max(panel.policy.contributions, key=lambda part: part.loss_without)
    assert "mocks a player" in strongest.source
    assert strongest.source in panel.describe()
    assert accuracy(panel, rows[200:]) > 0.93


def test_with_shuffled_labels_it_claims_no_gain():
    rows = as_training(chat(300, share=2))
    claimed = []
    for seed in range(4):
        rows["gold"] = np.random.default_rng(seed).permutation(rows["gold"])
        for program in (
            fit(judge(), rows),
            supervised(Setup(TASK, Scripted(None), rows, Objective())),
        ):
            chosen = program.rule.choose(program.search.out_of_fold.probabilities)
            claimed.append(Objective().value(TASK.encode(rows["gold"]), chosen))
    assert max(np.mean(claimed[::2]), np.mean(claimed[1::2])) < 0.54


def test_max_corruption_holds_on_new_rows():
    # Zero-shot calls everything toxic, so any better annotator breaks some of its right answers.
    def script(prompt, words):
        return knows(lambda prompt: 0.8)(prompt, words) if "Definition" in prompt else (0.9, 0.1)

    rows = opaque(900)
    toxic = rows[400:].query("gold == 'toxic'")
    free, bounded = fit(script, rows[:400]), fit(script, rows[:400], max_corruption=0.08)
    assert 1 - accuracy(free, toxic) > 0.12
    assert 1 - accuracy(bounded, toxic) <= 0.08
    assert accuracy(bounded, rows[400:]) > 0.6
    never = fit(script, rows[:400], max_corruption=0)
    assert accuracy(never, toxic) == 1
    assert never.annotate(rows[400:])["confidence"].mean() == pytest.approx(0.5, abs=0.08)


def test_its_confidence_is_calibrated_and_a_failed_call_is_no_label():
    rows = opaque(900)
    script = knows(lambda prompt: 0.5)
    panel = fit(
        lambda prompt, words: "failed" if "down" in prompt else script(prompt, words), rows[:400]
    )
    predictions = panel.annotate(rows[400:])
    assert predictions["confidence"].mean() == pytest.approx(accuracy(panel, rows[400:]), abs=0.06)
    panel.policy = type(panel.policy)()
    assert panel.annotate(["the server is down"])["status"][0] == "failed"


def test_supervised_needs_no_model():
    rows = as_training(chat(120))
    program = supervised(Setup(TASK, Scripted(None), rows[:90], Objective()))
    assert program.model is None
    assert accuracy(program, rows[90:]) == 1
