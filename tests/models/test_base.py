import pytest
from scripted import Scripted

from unstick.errors import UnstickError
from unstick.models.base import Answers
from unstick.models.usage import Meter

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


def test_a_changed_entry_is_asked_again_and_a_broken_cache_is_named():
    def script(prompt, words):
        return 0.5, int(prompt) / 10_000

    prompts, first = list(map(str, range(3000))), Scripted(script)
    right, path = first.score(prompts, WORDS), first.cache.path
    first.cache._connection.close()
    path.write_bytes(path.read_bytes().replace(b"0.1234]", b"0.9234]"))
    again = Scripted(script)
    assert again.score(prompts, WORDS) == right
    assert again.asked == ["1234"]

    again.cache._connection.close()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(UnstickError, match=r"answers\.sqlite.*Move it away"):
        Scripted(script).score(prompts, WORDS)


def test_a_cache_that_cannot_be_made_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("UNSTICK_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(UnstickError, match=r"answers\.sqlite.*UNSTICK_CACHE"):
        Scripted(even).score(["x"], WORDS)
