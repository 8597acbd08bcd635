import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Scripted, noise, text_in
from sklearn import metrics

import unstick
from unstick.experiments.studies.prior_pull import conditions as paper
from unstick.experiments.studies.prior_pull import demux
from unstick.experiments.studies.prior_pull.conditions import Variant, example_rows
from unstick.experiments.studies.prior_pull.demux import Demux
from unstick.experiments.studies.prior_pull.similarity import VariantLabels, of_icl, similarity
from unstick.models.encoders.embeddings import DEFAULT_ENCODER
from unstick.task import Task

TASK = Task(labels=["joy", "fear", "deep anger"], multilabel=True)
TOPICS = {"party": ["joy"], "storm": ["fear"], "war": ["fear", "deep anger"], "chair": []}
DATA = pd.DataFrame(
    [(f"{topic} {at}", labels) for at in range(130) for topic, labels in TOPICS.items()],
    columns=["text", "label"],
)
TRAIN = DATA.rename(columns={"label": "gold"}).assign(beside="", validation=DATA.index % 3 == 0)


@pytest.fixture
def run(store, monkeypatch):
    monkeypatch.setattr(paper, "RETRIEVAL_ENCODER", DEFAULT_ENCODER)
    options = {
        "task": TASK,
        "conditions": "zero-shot",
        "test_size": 24,
        "runs": 2,
        "out": "out",
        "quiet": True,
    }
    return lambda model, shots="15", **more: unstick.study(
        "prior-pull", DATA, model=model, shots=shots, **options | more
    )


def ignores_examples(prompt, words):
    return [0.9 if noise(text_in(prompt) + word) > 0 else 0.1 for word in words]


def copied(prompt):
    """The answer of the last example on the same topic."""
    topic = text_in(prompt).split()[0]
    return (re.findall(rf"Text: {topic} \d+\nAnswer: (.+)", prompt) or ["none"])[-1]


def copies_examples(prompt, words):
    return [0.9 if word in copied(prompt) else 0.1 for word in words]


@pytest.mark.slow
def test_pull_is_set_against_the_size_of_the_models_that_have_one(run):
    class Sized(Scripted):
        parameters = property(lambda self: {"test/large": 7e9, "test/small": 1e9}.get(self.name))

    models = [Sized(ignores_examples, name) for name in ("test/large", "test/hosted")]
    result = run([*models, Sized(copies_examples, "test/small")], runs=1, test_size=12)
    table = result.tables["pull_by_size"]
    assert list(table["model"]) == ["test/small", "test/large"]
    assert list(np.sign(table["jaccard"])) == [-1, 1]
    assert re.search(r"by model size is -[\d.]+ at 1B, \+[\d.]+ at 7B", result.summary)
    assert result.findings.charts[0].name == "pull-by-size"


@pytest.mark.slow
def test_a_model_that_ignores_its_examples_is_pulled_to_its_prior(run, figures):
    tables = run(Scripted(ignores_examples)).tables
    icl = tables["performance"].query("setting == 'icl'")["jaccard"].item()
    assert list(tables["pull"]["jaccard"]) == pytest.approx([1 - icl] * 8) and icl < 0.5
    assert tables["pull"].groupby("setting")["prior"].nunique().to_dict() == {
        "icl": 4,
        "retrieval": 4,
    }
    with_gold = tables["similarity"].query("setting == 'gold' and other == 'icl k=15'")
    scores = ["jaccard", "micro_f1", "macro_f1"]
    performance = tables["performance"].query("setting == 'icl'")
    assert with_gold[scores].to_numpy() == pytest.approx(performance[scores].to_numpy())
    drawn = {path.stem for path in Path("out/figures").glob("*.png")}
    assert drawn >= {"pull", "performance-1", "consistency-1", "proxy-1", "similarity-1"}
    assert tables["improvement"]["jaccard"].item() == pytest.approx(0)
    assert (tables["consistency"]["jaccard"] == 1).all() and (tables["proxy"]["jaccard"] == 1).all()
    assert "zero-shot" not in set(tables["consistency"]["setting"])


@pytest.mark.parametrize("protocol", ["score", "write"])
@pytest.mark.slow
def test_a_model_that_copies_its_examples_escapes_its_prior(run, protocol):
    model = Scripted(copies_examples, write=lambda prompt, seed: copied(prompt) + "\nText: made up")
    result = run(model, protocol=protocol)
    assert of_icl(result.tables["pull"])["jaccard"].item() < -0.4
    assert result.tables["performance"].query("setting == 'retrieval'")["jaccard"].item() == 1
    assert "nearer to gold" in result.summary
    assert bool(model.asked) == (protocol == "score")


@pytest.mark.slow
def test_a_k_that_does_not_fit_is_reported_and_a_rivals_pull_is_given(run):
    result = run(Scripted(ignores_examples, window=150), "2,40", conditions="supervised")
    assert set(result.tables["pull"]["k"]) == {2}
    assert any("k=40 is left out" in note for note in result.findings.notes)
    assert result.tables["rivals"]["pull"].item() < -0.4


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 99), st.sampled_from([15, 25]))
def test_which_examples_and_labels_stay_fixed_across_runs(seed, k):
    def drawn(setting, run, column):
        return list(example_rows(Variant(setting, k, run), TRAIN, TASK, seed)[column])

    for setting in paper.ICL, paper.PRIOR, paper.UNIFORM:
        assert drawn(setting, 1, "text") == drawn(paper.ICL, 1, "text") != drawn(setting, 2, "text")
    for setting in paper.PRIOR_LABELS, *paper.PROMPTED:
        assert drawn(setting, 1, "text") == drawn(setting, 2, "text")
    gold = [TOPICS[text.split()[0]] for text in drawn(paper.ICL, 1, "text")]
    assert drawn(paper.ICL, 1, "gold") == gold != drawn(paper.PRIOR, 1, "gold")
    assert drawn(paper.PRIOR_LABELS, 1, "gold") != drawn(paper.PRIOR_LABELS, 2, "gold")
    assert all(labels in TOPICS.values() for labels in drawn(paper.PRIOR, 1, "gold"))
    assert any(labels not in TOPICS.values() for labels in drawn(paper.UNIFORM, 1, "gold"))
    assert not set(drawn("prior-prompt", 1, "text")) & set(drawn(paper.PRIOR, 1, "text"))


def test_the_scores_agree_with_scikit_learn_and_the_pull_with_a_case_worked_by_hand():
    first, second = np.random.default_rng(0).random((2, 40, 4)) < 0.3
    assert similarity(first, second) == pytest.approx(
        [
            metrics.jaccard_score(first, second, average="samples", zero_division=1),
            *(metrics.f1_score(first, second, average=kind) for kind in ("micro", "macro")),
        ]
    )
    gold, icl, prior, other = (
        np.array([row], dtype=bool) for row in ([1, 0, 0], [1, 1, 0], [1, 1, 0], [1, 1, 1])
    )
    answers = VariantLabels(
        gold, {Variant("icl", 5): icl, Variant("prior", 5, 1): prior, Variant("prior", 5, 2): other}
    )
    assert of_icl(answers.pull())["jaccard"].item() == pytest.approx((1 + 2 / 3) / 2 - 1 / 2)
    assert answers.improvement()["jaccard"].item() == pytest.approx(100 * (0.5 / (5 / 12) - 1))


@pytest.mark.slow
def test_demux_reads_each_label_from_its_own_tokens_and_learns(monkeypatch):
    monkeypatch.setattr(demux, "LEAST_STEPS", 0)
    torch.manual_seed(0)
    program = Demux(TASK)
    tokens = program.tokenizer.tokenize(", ".join(TASK.names), add_special_tokens=True)
    assert [tokens[span] for span in program.spans] == [["joy"], ["fear"], ["deep", "anger"]]
    program.learn(TRAIN[:80], np.random.default_rng(0))
    scores, gold = program.score(TRAIN[-8:]).probabilities, TASK.encode(TRAIN["gold"][-8:])
    # Fifteen steps are few. Untrained, it is near 0.5.
    assert metrics.roc_auc_score(gold, scores) > 0.7


def test_an_unreadable_answer_does_not_match_an_empty_label_set():
    nothing = np.zeros((2, 3), dtype=bool)
    assert similarity(nothing, np.ma.array(nothing, mask=[[True] * 3, [False] * 3]))[0] == 0.5
