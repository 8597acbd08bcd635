import pytest
from scripted import Scripted

from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Answers
from unstick.programs.models.usage import Meter

WORDS = Answers(("a", "b"))


def even(prompt, words):
    return 0.5, 0.5


def test_a_repeat_is_asked_once_and_the_key_holds_all_that_matters():
    model = Scripted(even)
    with model.metered(Meter()) as meter:
        model.score(["x", "x", "y"], WORDS)
        model.score(["x"], WORDS)
    assert (model.asked, meter.calls, meter.answers) == (["x", "y"], 2, 2)
    model.score(["x"], Answers(("b", "a")))
    other = Scripted(even, name="test/other")
    other.score(["x"], WORDS)
    assert (model.usage.calls, other.usage.calls) == (3, 1)


def test_a_failure_is_asked_again_and_a_refusal_is_not():
    model = Scripted(lambda prompt, words: prompt)
    for _ in range(2):
        model.score(["failed", "refused"], WORDS)
    assert model.asked == ["failed", "refused", "failed"]


def test_a_damaged_cache_is_named():
    model = Scripted(even)
    model.cache.path.parent.mkdir()
    model.cache.path.write_bytes(b"not a database" * 100)
    with pytest.raises(UnstickError, match=r"answers\.sqlite.*delete it"):
        model.score(["x"], WORDS)
