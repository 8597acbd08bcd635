import numpy as np
import pandas as pd
import pytest
from exports import scripted_export
from scipy.special import softmax
from scripted import RUDE, TASK, Scripted, as_training, chat, judge, noise, text_in

import unstick
from unstick.models.base import Reply
from unstick.objectives import Objective
from unstick.optimizers.panel.optimizer import PanelOptimizer
from unstick.optimizers.panel.probes import fit_probes
from unstick.optimizers.setup import Setup
from unstick.optimizers.supervised import Supervised, supervised
from unstick.programs.examples import as_examples
from unstick.programs.handwritten import hand_written
from unstick.task import Task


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


def test_what_the_classifier_settles_is_not_asked():
    rows = as_training(chat(460))
    panel = fit(judge(lambda prompt: 0.2), rows[:400])
    asked = len(panel.model.asked)
    assert accuracy(panel, rows[400:]) == 1
    assert len(panel.model.asked) - asked <= 6


def test_with_few_labels_it_leans_on_the_models_own_answer():
    rows = opaque(216)
    assert accuracy(fit(knows(lambda prompt: 3.0), rows[:16]), rows[16:]) > 0.93


class Layered(Scripted):
    """Twelve layers. At `knows_at` the state holds the label, and the answer never does."""

    layers = 12

    def __init__(self, knows_at):
        super().__init__(None, f"test/layered-{knows_at}")
        self.knows_at, self.deepest = knows_at, []

    def _score(self, requests, depths):
        for at, (prompt, answers) in enumerate(requests):
            self.deepest.append(self.layers if answers.words else max(depths))
            sign = 1 if label_of(text_in(prompt)) == "toxic" else -1
            states = [
                [noise(f"{prompt} {depth} {n}") + sign * (depth == self.knows_at) for n in range(3)]
                for depth in depths
            ]
            shares = (0.6, 0.4)[: len(answers.words)]
            yield {at: Reply(probabilities=shares, state=np.float32(states).tobytes())}


@pytest.mark.parametrize("knows_at", [6, 12])
def test_the_pass_stops_at_the_depth_that_is_needed_and_an_export_does_too(knows_at, store):
    model, rows = Layered(knows_at), opaque(900).rename(columns={"gold": "label"})
    result = scripted_export(model, "panel", rows[["text", "label"]], train_size=600)
    strongest = max(result.best.policy.contributions, key=lambda part: part.loss_without)
    assert strongest.source == f"layer {knows_at} of 12"
    loaded = unstick.load("out/best", model=(fresh := Layered(knows_at)))
    new = opaque(1100)[900:]
    assert accuracy(loaded, new) > 0.9
    assert set(fresh.deepest) == {knows_at}


def test_with_dozens_of_labels_and_a_useless_model_it_is_no_worse_than_supervised():
    rng = np.random.default_rng(0)
    topics = [f"{a} {b}" for a in ("red", "old", "lost", "new", "wet", "big") for b in RUDE]
    gold = rng.choice(topics, 700)
    texts = [f"{rng.choice(topics) if n % 5 == 0 else topic} {n}" for n, topic in enumerate(gold)]
    rows, task = pd.DataFrame({"text": texts, "beside": "", "gold": gold}), Task(labels=topics)
    model = Scripted(lambda prompt, words: softmax([3 * noise(prompt + word) for word in words]))
    start = hand_written(task, model, "")
    whole, part = (
        accuracy(kind().fit(start, rows[:400], Objective()), rows[400:])
        for kind in (PanelOptimizer, Supervised)
    )
    assert whole >= part - 0.01 > 0.75


def test_rows_beyond_one_kernel_are_learnt_from(monkeypatch):
    monkeypatch.setattr("unstick.optimizers.panel.probes.ROWS_A_KERNEL", 50)
    rng = np.random.default_rng(0)
    block, truth = rng.normal(size=(1000, 60)), rng.normal(size=60)
    gold = np.stack([block @ truth > 0, block @ truth <= 0], axis=1)
    [probe] = fit_probes({"x": block}, gold, np.arange(1000) % 10, False).values()
    assert np.corrcoef(probe.weights["x"][:, 0], truth)[0, 1] > 0.9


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
