import math
from itertools import pairwise

import pytest

from unstick.models.base import Answers
from unstick.models.remote.parser import read
from unstick.models.remote.probabilities import Token, from_confidence, from_tokens

TOXIC = ("toxic", "normal")


def measured(words, *places, reply=None):
    """Each place holds the probabilities of tokens, and its first token is the written one."""
    tops = [
        [(t if isinstance(t, bytes) else t.encode(), math.log(p)) for t, p in place.items()]
        for place in places
    ]
    tokens = [Token(*top[0], top) for top in tops]
    reply = reply or b"".join(token.spelling for token in tokens).decode()
    return from_tokens(read(reply, Answers(words)), Answers(words), reply, tokens)


def stated(reply, words, several=False):
    return from_confidence(read(reply, Answers(words, several)), Answers(words, several))


def test_spellings_of_a_word_add_up():
    place = {"toxic": 0.5, " Toxic": 0.1, "norm": 0.2, "The": 0.2}
    assert measured(TOXIC, place) == pytest.approx((0.75, 0.25))


def test_words_that_share_a_first_token():
    places = {"very": 0.8, "fine": 0.2}, {" bad": 0.75, " good": 0.25}
    assert measured(("very bad", "very good", "fine"), *places) == pytest.approx((0.6, 0.2, 0.2))


@pytest.mark.parametrize("end", ["", ".", "<|im_end|>"])
def test_a_word_that_begins_another(end):
    words = ("hate", "hate speech")
    assert measured(words, {"hate": 1}, {" speech": 0.7, end: 0.3}) == pytest.approx((0.3, 0.7))
    short = measured(words, {"hate": 1}, {end: 0.7, " speech": 0.3}, reply="hate")
    assert short == pytest.approx((0.7, 0.3))


@pytest.mark.parametrize("reply", [None, "\n**toxic**"])
def test_reasoning_and_markdown_before_the_answer(reply):
    thought = {"<think>": 1}, {"toxic": 0.5, "normal": 0.5}, {"</think>": 1}
    answer = {"\n**": 0.9, "normal": 0.1}, {"toxic": 0.9, "normal": 0.1}, {"**": 1}
    assert measured(TOXIC, *thought, *answer, reply=reply) == pytest.approx((0.81, 0.19))


def test_tokens_that_split_a_character():
    yes, no = "毒".encode(), "好".encode()
    places = {yes[:2]: 0.8, no[:2]: 0.2}, {yes[2:]: 1}
    assert measured(("毒", "好"), *places) == pytest.approx((0.8, 0.2))


def test_a_word_missing_from_the_list_keeps_the_order():
    rivals = [measured(TOXIC, {"toxic": p, "The": (1 - p) / 3})[1] for p in (0.5, 0.9, 0.99999)]
    assert rivals[0] > rivals[1] > rivals[2] > 0
    assert measured(TOXIC, {"toxic": 0.8}) == pytest.approx((0.8, 0.2))


@pytest.mark.parametrize("space", ["Ġ", "▁"])
@pytest.mark.parametrize("written", ["toxic", " toxic"])
def test_a_vocabularys_own_spelling_of_a_space(space, written):
    place = {written.replace(" ", space): 0.6, f"{space}normal": 0.4}
    assert measured(TOXIC, place, reply=written) == pytest.approx((0.6, 0.4))


def test_a_byte_level_vocabularys_spelling_of_other_scripts():
    place = {"æ¯Ĵ": 0.6, "å¥½": 0.3, "The": 0.1}
    assert measured(("毒", "好"), place, reply="毒") == pytest.approx((2 / 3, 1 / 3))


def test_the_written_word_is_the_most_probable():
    written = [measured(TOXIC, {"toxic": p, "normal": 1 - p})[0] for p in (0.1, 0.4, 0.5, 0.6)]
    assert all(a < b for a, b in pairwise([0.5, *written]))


def test_tokens_that_do_not_spell_the_reply_are_not_used():
    assert measured(TOXIC, {"token_id:7": 0.9}, reply="toxic") is None


@pytest.mark.parametrize("words", [TOXIC, (*TOXIC, "spam", "other")])
def test_stated_confidence_keeps_its_order_and_its_label(words):
    rows = [stated(f"toxic | {confidence}", words) for confidence in range(101)]
    assert all(a[0] < b[0] for a, b in pairwise(rows))
    assert all(row[0] > max(row[1:]) and sum(row) == pytest.approx(1) for row in rows)
    assert rows[80][0] == 0.8


def test_no_stated_confidence_is_midway_between_chance_and_certainty():
    assert stated("normal", TOXIC) == (0.25, 0.75)


def test_several_words_each_have_their_own_probability():
    words = ("insult", "threat", "spam", "none")
    assert stated("insult, spam | 80", words, True) == pytest.approx((0.8, 0.2, 0.8, 0.2))
    assert stated("none | 90", words, True) == pytest.approx((0.1, 0.1, 0.1, 0.9))
