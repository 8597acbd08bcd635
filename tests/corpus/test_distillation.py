import numpy as np
import pandas as pd
import pytest
from scripted import TASK, Scripted, chat, is_rude, noise, text_in

import unstick
from unstick.errors import UnstickError
from unstick.objectives import Objective
from unstick.programs.handwritten import hand_written
from unstick.programs.rule import Rule


def biased(prompt, words):
    """It leans far to toxic. Of a text that says "hmm", only it knows the label."""
    text = text_in(prompt)
    odds = 6 + 5 * (np.sign(noise(text)) if "hmm" in text else 2 * is_rude(text) - 1)
    return 1 / (1 + np.exp(-odds)), 1 / (1 + np.exp(odds))


def teacher():
    return hand_written(TASK, Scripted(biased), TASK.definition).with_rule(Rule(False, (-6, 0)))


@pytest.mark.slow
def test_a_taught_classifier_passes_on_what_only_the_model_knows(capsys):
    texts = [f"hmm {n}" if n % 10 == 1 else text for n, text in enumerate(chat(3000)["text"])]
    corpus, program = pd.DataFrame({"text": [*texts, ""]}), teacher()
    quick = unstick.annotate(corpus, program, max_loss=0.01)
    assert 1200 < len(program.model.asked) < 1600
    assert "It passes on about 1" in capsys.readouterr().err
    assert quick["status"].iloc[-1] == "empty"
    full = unstick.annotate(corpus, program)
    labels = (TASK.encode(own["prediction"][:-1]) for own in (full, quick))
    assert Objective().value(*labels) >= 0.99


def test_a_small_corpus_is_labelled_in_full_and_a_bad_bound_is_refused():
    program = teacher()
    unstick.annotate(pd.concat([chat(300)[["text"]]] * 10), program, max_loss=0.01)
    assert len(program.model.asked) == 300
    with pytest.raises(UnstickError, match="between 0 and 1"):
        unstick.annotate(chat(10), program, max_loss=5)
