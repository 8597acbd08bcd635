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


def overwrite(data, start):
    return data[:start] + b"\xa5" * 4096 + data[start + 4096 :]


DAMAGES = {
    "another file": (lambda data: b"not a database" * 100, 0),
    "a lost end": (lambda data: data[: len(data) // 2], 0.3),
    "a bad page of the index": (lambda data: overwrite(data, 2 * 4096), 1),
    "a bad page of answers": (
        lambda data: overwrite(data, data.find(b"0.1234]") // 4096 * 4096),
        0.9,
    ),
    "one changed digit": (lambda data: data.replace(b"0.1234]", b"0.9234]"), 0.999),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_gives_no_wrong_answer_and_keeps_what_it_can(damage):
    def script(prompt, words):
        return 0.5, int(prompt) / 10_000

    prompts, first = list(map(str, range(3000))), Scripted(script)
    right = first.score(prompts, WORDS)
    first.cache._connection.close()
    spoil, share_kept = DAMAGES[damage]
    first.cache.path.write_bytes(spoil(first.cache.path.read_bytes()))

    again = Scripted(script)
    assert again.score(prompts, WORDS) == right
    assert len(again.asked) <= (1 - share_kept) * len(prompts)
    assert again.score(prompts, WORDS) == right


def test_a_cache_that_cannot_be_made_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("UNSTICK_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(UnstickError, match=r"answers\.sqlite.*UNSTICK_CACHE"):
        Scripted(even).score(["x"], WORDS)
