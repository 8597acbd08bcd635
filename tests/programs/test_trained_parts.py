"""What Programs with an encoder can read, what they cut, and how DSPy saves them."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import dspy
import pandas as pd
import pytest
from exports import scripted_export
from scripted import SMALL_T5, TASK, Scripted, as_training, chat, judge

import unstick
from unstick.errors import UnstickError
from unstick.models.encoders.embeddings import MULTILINGUAL_ENCODER
from unstick.models.encoders.language import is_english
from unstick.models.lm import as_lm
from unstick.models.local.model import LocalModel
from unstick.objectives import Objective
from unstick.optimizers.panel.optimizer import panel
from unstick.optimizers.retrieval import retrieval
from unstick.optimizers.setup import Setup
from unstick.optimizers.supervised import supervised
from unstick.programs.handwritten import hand_written
from unstick.programs.rule import Rule
from unstick.task import Task

THAI, RUSSIAN = "คุณเล่นแย่ที่สุด", "ты играешь ужасно"
GERMAN = ["Die Lieferung kam leider beschädigt an", "Vielen Dank für die schnelle Antwort"]


class LatinOnly(Scripted):
    def readable_share(self, texts):
        return [float(text.isascii()) for text in texts]


def setup(model=None, rows=None):
    rows = as_training(chat(60)) if rows is None else rows
    return Setup(TASK, model or LatinOnly(judge()), rows.assign(validation=False), Objective())


@pytest.mark.parametrize("build", [supervised, panel])
def test_what_no_part_can_read_gets_no_label_and_what_was_cut_says_so(build):
    texts = [THAI, RUSSIAN, "🖕🤬", "❤️ !!", "idiot 🖕", "café", "a b " * 400, "x" * 500_001]
    predictions = build(setup()).annotate(texts)
    assert list(predictions["status"]) == ["unreadable"] * 4 + ["ok"] * 4
    assert predictions["prediction"][:4].isna().all()
    assert list(predictions["shortened"]) == [False] * 7 + [True]


def test_an_export_without_an_alphabet_still_knows_what_it_cannot_read():
    program = panel(setup())
    program.features = replace(program.features, alphabet=None)
    assert list(program.annotate([THAI, "🖕", "idiot"])["status"]) == ["unreadable"] * 2 + ["ok"]


def test_ngrams_read_the_emoji_that_they_were_trained_on_and_validation_knows():
    emoji = pd.DataFrame({"text": ["🖕", "🖕🖕", "🖕 🖕", "🦆"], "label": "toxic"})
    given = setup(rows=as_training(pd.concat([chat(60), emoji], ignore_index=True)))
    program = supervised(given)
    assert list(program.annotate(["🖕🖕🖕", "🐙"])["status"]) == ["ok", "unreadable"]
    assert list(program.search.out_of_fold.valid[-4:]) == [True, True, True, False]


def test_a_panel_leaves_to_the_model_what_only_the_model_can_read():
    model = Scripted(lambda prompt, words: (0.6, 0.4) if THAI in prompt else (0.1, 0.9))
    program = panel(setup(model)).with_rule(Rule(shifts=(-3.0, 0.0)))
    program.policy = replace(program.policy, deferral_margin=0.0)
    assert list(program.annotate([THAI, RUSSIAN])["prediction"]) == ["toxic", "normal"]


def test_flan_t5_gives_no_label_to_emoji_alone():
    texts = ["🖕", "😊 !!", "^^", "good 😊", "100", ":)"]
    statuses = hand_written(TASK, LocalModel(SMALL_T5)).annotate(texts)["status"]
    assert list(statuses) == ["unreadable"] * 3 + ["ok"] * 3


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        (["gg wp", "noob team lol", "push the left flank"] * 4 + [RUSSIAN], True),
        (["No evidence of lymphadenopathy or of hepatosplenomegaly"], True),
        (GERMAN, False),
        (["El paquete llegó roto", "Muchas gracias por todo"], False),
        (["the parcel came late", "it works well", THAI], False),
    ],
)
def test_the_language_is_told_from_the_training_texts(texts, english):
    assert is_english(texts) == english


@pytest.mark.slow
def test_thai_gets_a_multilingual_encoder_and_supervised_needs_no_model_that_reads_it(store):
    rude, kind = ["ไอ้โง่", "ไปตายซะ", "เล่นห่วย"], ["ขอบคุณ", "เก่งมาก", "ยินดีด้วย"]
    rows = [
        {"text": f"{word} {number}", "label": label}
        for label, words in (("toxic", rude), ("normal", kind))
        for word in words
        for number in range(20)
    ]
    data, model = pd.concat([pd.DataFrame(rows), chat(30)]), LatinOnly(judge())
    with pytest.raises(UnstickError, match="--conditions supervised"):
        scripted_export(model, "definition", data)
    result = scripted_export(model, "supervised", data)
    unread = (result.predictions.query("condition == 'zero-shot'")["status"] == "unreadable").sum()
    assert f"unreadable: {unread} of 30, under 'zero-shot'" in result.summary
    assert MULTILINGUAL_ENCODER in Path("out/best/README.md").read_text(encoding="utf-8")
    labelled = unstick.load("out/best").annotate(["ขอบคุณมาก", "ไอ้โง่เอ๊ย"])
    assert list(labelled["prediction"]) == ["normal", "toxic"]
    pool = as_training(data)
    assert retrieval(setup(model, pool)).encoder.name == MULTILINGUAL_ENCODER


def test_a_shortlist_is_made_by_an_encoder_that_reads_the_texts():
    names = [*(f"department of paperwork {number}" for number in range(60)), "football"]
    model = Scripted(lambda prompt, words: [1 / len(words)] * len(words), window=300)
    program, text = hand_written(Task(labels=names), model), "нападающий забил гол в матче"
    assert program.annotate([text])["status"][0] == "unreadable"
    assert program.for_texts([RUSSIAN]).annotate([text])["p:football"][0] == 1 / 16


def test_retrieval_shows_a_training_row_none_of_its_own_group():
    rows = as_training(chat(12)).assign(group=list("aaaaaabbbbbb"))
    program = retrieval(setup(rows=rows))
    program.annotate(rows[:1])
    assert not any(f"{text}\n" in program.model.asked[0] for text in rows["text"][1:6])
    assert program.model.asked[0].count("Text:") == 5


class Pipeline(dspy.Module):
    def __init__(self, labeller):
        super().__init__()
        self.steps = [labeller]

    def forward(self, text):
        return self.steps[0](text=text)


def answers(module):
    return [dict(module(text=text)) for text in chat(6)["text"]]


@pytest.mark.parametrize("build", [Setup.prompt, retrieval, supervised, panel])
def test_a_program_within_a_users_module_survives_saving(build):
    saved = Pipeline(build(setup()).with_rule(Rule(shifts=(2.0, 0.0))))
    saved.save("state.json")
    loaded = Pipeline(build(setup(rows=as_training(chat(20, share=2)))))
    assert answers(loaded) != answers(saved)
    loaded.load("state.json")
    for before, after in zip(answers(saved), answers(loaded), strict=True):
        assert after["label"] == before["label"]
        assert after["confidence"] == pytest.approx(before["confidence"], abs=1e-5)


def test_so_does_what_an_optimizer_made_of_a_plain_predictor():
    class Rate(dspy.Signature):
        text: str = dspy.InputField()
        label: Literal["toxic", "normal"] = dspy.OutputField()

    examples = [dspy.Example(**row) for row in chat(30).to_dict("records")]
    with dspy.context(lm=as_lm(Scripted(judge()))):
        saved, loaded = (
            Pipeline(unstick.PanelOptimizer().compile(dspy.Predict(Rate), trainset=some))
            for some in (examples, examples[:12])
        )
    saved.save("state.json")
    loaded.load("state.json")
    confidences = [[a["confidence"] for a in answers(module)] for module in (saved, loaded)]
    assert confidences[0] == pytest.approx(confidences[1], abs=1e-5)
