from pathlib import Path

import pytest
from exports import scripted_export
from scripted import TASK, Scripted, chat, judge

from unstick.programs.handwritten import hand_written
from unstick.tracking.exports.quotes import count_quoted

TEXTS = ["Go back to the tutorial, you walking disaster", "uninstall", "toxic", "nice shot mate"]


@pytest.mark.parametrize(
    ("instruction", "count"),
    [
        ('Is it "toxic"? Telling a player to uninstall is.', 0),
        ("Lines such as go back to the tutorial are rude.", 1),
        ("Don't miss 'walking disaster' or “Uninstall!”, and don't guess.", 2),
        ("Nice shot, mate is friendly.", 1),
    ],
)
def test_whole_texts_and_excerpts_are_found(instruction, count):
    program = hand_written(TASK, Scripted(judge())).varied(instruction=instruction)
    assert count_quoted(program, TEXTS) == count


def test_the_card_says_that_the_task_quotes_training_texts(store):
    scripted_export()
    assert "folder\n\nNone." in Path("out/best/README.md").read_text()
    scripted_export(definition=f"Rude, as in: {'; '.join(chat()['text'])}", out="quoting")
    assert "quotes 60 of the training texts" in Path("quoting/best/README.md").read_text()
