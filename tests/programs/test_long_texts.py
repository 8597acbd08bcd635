import dspy
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import SMALL_T5, TASK, Scripted, as_training, chat, is_rude, text_in

import unstick
from unstick.models.local.model import LocalModel
from unstick.objectives import Objective
from unstick.optimizers.panel.optimizer import panel
from unstick.optimizers.setup import Setup
from unstick.optimizers.supervised import supervised
from unstick.programs.handwritten import hand_written
from unstick.programs.long_texts import Room, Windows
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.prompt import Item
from unstick.task import Task

FILLER = "The committee met on Tuesday, and the minutes were read. " * 70


def reader(**options):
    def script(prompt, words):
        text = text_in(prompt)
        return "refused" if "secret" in text else (0.9, 0.1) if is_rude(text) else (0.2, 0.8)

    return Scripted(script, window=300, **options)


@settings(deadline=None)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=300), st.sampled_from([" ", ""]))
def test_windows_fit_and_leave_nothing_out(lengths, gap):
    letters = iter(map(chr, range(0x4E00, 0x9FFF)))
    text = gap.join("".join(next(letters) for _ in range(n)) for n in lengths)
    room = Room(50, 10_000, lambda texts: [len(own) // 2 for own in texts])
    parts = [item.text for item in Windows.of([Item(text)], room).items]
    assert max(room.filled_by(parts)) <= 1
    assert {*"".join(parts), " "} == {*text, " "} and len("".join(parts)) <= 1.5 * len(text)


@pytest.mark.parametrize("reasons", [False, True])
def test_evidence_anywhere_is_found_in_batches_and_singly(reasons):
    program = hand_written(TASK, reader(write=lambda prompt, seed: "Hm."))
    if reasons:
        module = dspy.ChainOfThought(program.module.signature)
        program = PromptProgram(TASK, program.model, module, program.style, program.interface)
    texts = [FILLER + "idiot", "idiot " + FILLER, "gg", FILLER, FILLER + "secret"]
    found = program.annotate(texts)
    assert list(found["prediction"].fillna("")) == ["toxic", "toxic", "normal", "normal", ""]
    assert found["status"][4] == "refused" and not found["shortened"].any()
    assert [program(text=text).label for text in texts[:4]] == list(found["prediction"][:4])


def test_a_task_may_ask_for_the_mean_and_the_preview_counts_the_windows():
    program = hand_written(TASK.model_copy(update={"windows": "mean"}), reader())
    rows = pd.DataFrame({"text": [" ".join(map(str, range(1000))) + " idiot"]})
    calls = unstick.annotate(rows, program, dry_run=True)["calls"][0]
    assert program.annotate(rows)["p:toxic"][0] == pytest.approx((0.9 + 0.2 * (calls - 1)) / calls)
    assert len(program.model.asked) == calls > 3


def test_a_real_model_finds_a_complaint_at_the_end():
    task = Task(concept="sentiment", labels=["negative", "positive"])
    praise = "The hotel was lovely, and the staff were kind to us. " * 70
    complaint = (
        "Then it all went wrong. The room was filthy, the food was awful and I hated it. " * 9
    )
    found = hand_written(task, LocalModel(SMALL_T5)).annotate([praise + complaint * 2, praise])
    assert list(found["prediction"]) == ["negative", "positive"]


@pytest.mark.parametrize("build", [supervised, panel])
@pytest.mark.slow
def test_trained_programs_learn_from_the_end_of_a_text(build):
    rows = as_training(chat(45).assign(text=lambda rows: FILLER + rows["text"]))
    program = build(Setup(TASK, reader(), rows[:36].assign(validation=False), Objective()))
    found = program.annotate(rows[36:])
    assert np.mean(found["prediction"] == rows["gold"][36:]) == 1 and not found["shortened"].any()


@pytest.mark.parametrize(
    ("labels", "ordered", "found"),
    [
        (["no", "yes"], False, 1),
        (["hate", "rude", "normal"], False, 1),
        (["none", "mild", "severe"], True, 2),
    ],
)
def test_evidence_counts_wherever_the_empty_label_stands(labels, ordered, found):
    task, steps = Task(concept="abuse", labels=labels, ordered=ordered), np.arange(len(labels))

    def script(prompt, words):
        return np.where(
            steps == (found if is_rude(text_in(prompt)) else task.empty_label), 0.9, 0.05
        )

    said = hand_written(task, Scripted(script, window=300)).annotate([FILLER + "idiot"])
    assert said["prediction"][0] == labels[found]
