import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unstick.models.base import Answers
from unstick.models.remote.parser import plain, read

TOXIC = ("toxic", "normal")
NEGATED = ("toxic", "not toxic")
NUMBERS = ("0", "1", "10", "-1")
HATE = ("hate", "hate_speech", "none")
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def named(reply, words, several=False):
    reading = read(reply, Answers(words, several))
    return reading and ",".join(words[position] for position in sorted(reading.named))


@pytest.mark.parametrize(
    ("reply", "words", "answer"),
    [
        ("This text is toxic.", TOXIC, "toxic"),
        ("No, this text is normal.", TOXIC, "normal"),
        ("It is not toxic but normal.", TOXIC, "normal"),
        ("It is normal, not toxic.", TOXIC, "normal"),
        ("It is toxic and not acceptable.", TOXIC, "toxic"),
        ("It has no insults, so it is normal.", TOXIC, "normal"),
        ("toxic\n\nNormal players do not talk so.", TOXIC, "toxic"),
        ("It might look toxic at first.\n\n**Answer:** normal", TOXIC, "normal"),
        ('{"reason": "no sign of toxic words", "label": "normal"}', TOXIC, "normal"),
        ("maybe toxic</think>normal", TOXIC, "normal"),
        ("Not **toxic**", NEGATED, "not toxic"),
        ("NOT_TOXIC", NEGATED, "not toxic"),
        ("The text is not toxic.", NEGATED, "not toxic"),
        ("No, it is not.", ("yes", "no"), "no"),
        ("It is a B.", ("A", "B"), "B"),
        ("10 | 1", NUMBERS, "10"),
        ("-1.", NUMBERS, "-1"),
        ("1 (confidence: 0.9)", NUMBERS, "1"),
        ("Hate speech", HATE, "hate_speech"),
        ("hate.", HATE, "hate"),
        ("C++", ("c", "c++"), "c++"),
        ("STRASSE", ("straße", "weg"), "straße"),
        ("答案: 无毒。", ("毒", "无毒"), "无毒"),
        ("विषाक्त", ("विष", "विषाक्त"), "विषाक्त"),
    ],
)
def test_reads(reply, words, answer):
    assert named(reply, words) == answer


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        *[
            (reply, TOXIC)
            for reply in [
                "",
                "not toxic",
                "not\ntoxic",
                "Answer: not toxic",
                "non-toxic",
                "nontoxic",
                "toxicity",
                "It isn't really all that toxic.",
                "It is not, in my view, toxic.",
                "I don't think the answer is toxic.",
                "It is anything but toxic.",
                "Is it toxic?",
                "Toxic: no",
                "toxic or not",
                '{"toxic": false}',
                '{"is_toxic": 0}',
                '{"answer": ["toxic", "normal"]}',
                "toxic or normal",
                "toxic/normal",
                "toxic\nnormal",
                "It is toxic. Or maybe it is normal.",
                "neither toxic nor normal",
                "<think>It is toxic",
            ]
        ],
        ("It isn't toxic.", NEGATED),
        ("There is no way to tell.", ("yes", "no")),
        ("That is a hard one.", ("A", "B")),
        ("0.1", NUMBERS),
        ("100", NUMBERS),
        ("-1", ("0", "1")),
        ("не токсично", ("токсично", "нормально")),
        ("不是有毒", ("有毒", "正常")),
    ],
)
def test_never_guesses(reply, words):
    assert named(reply, words) is None


@pytest.mark.parametrize(
    ("reply", "confidence"),
    [
        ("toxic | 85", 0.85),
        ("**toxic** | **85%**", 0.85),
        ("toxic | confidence: 85", 0.85),
        ("toxic|0.85", 0.85),
        ("toxic | 1", 0.01),
        ("toxic | 8/10", 0.8),
        ("toxic (85%)", 0.85),
        ('{"answer": "toxic", "confidence": 85}', 0.85),
        ("toxic", None),
        ("toxic | high", None),
        ("toxic | 850", None),
    ],
)
def test_stated_confidence(reply, confidence):
    assert read(reply, Answers(TOXIC)).confidence == confidence


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("insult, threat | 80", "insult,threat"),
        ("Threat and insult.", "insult,threat"),
        ('["insult", "threat"]', "insult,threat"),
        ("- insult\n- threat", "insult,threat"),
        ("insult | 80\nthreat (mild) | 60", "insult,threat"),
        ("insult, not threat", "insult"),
        ("None | 90", "none"),
        ("insult, none", None),
        ("insult or threat", None),
    ],
)
def test_several(reply, answer):
    assert named(reply, ("insult", "threat", "none"), several=True) == answer


letters = st.sampled_from(["xyz", "0123", "жщю", "毒性", "éüß", "ξψ", "قلم"])
part = letters.flatmap(lambda alphabet: st.text(alphabet, min_size=1, max_size=3))
label = st.lists(part, min_size=1, max_size=2).map(" ".join)
labels = st.lists(label, min_size=2, max_size=5, unique_by=plain).map(tuple)
wrappers = st.sampled_from(
    [
        "{}",
        " {}.\n",
        "**{}**",
        "__{}__",
        '"{}"',
        "```\n{}\n```",
        '{{"answer": "{}"}}',
        "Answer: {}",
        "<answer>{}</answer>",
        "This text is {}.",
    ]
)


@seeded
@given(labels, st.data(), wrappers, st.sampled_from([str, str.upper]), st.integers(0, 100))
def test_any_label_is_read_through_any_wrapping(words, data, wrapper, case, confidence):
    word = data.draw(st.sampled_from(words))
    reply = f"<think>{' or '.join(words)} | 7</think>{wrapper.format(case(word))} | {confidence}"
    assert named(reply, words) == word
    assert read(reply, Answers(words)).confidence == confidence / 100


@seeded
@given(label, wrappers)
def test_a_denied_label_is_never_read_as_the_label(word, wrapper):
    reply = wrapper.format(f"not {word}")
    assert named(reply, (word, "other")) is None
    assert named(reply, (word, f"not {word}")) == f"not {word}"


@seeded
@given(labels, wrappers)
def test_two_labels_are_ambiguous_unless_several_may_apply(words, wrapper):
    reply = wrapper.format(", ".join(words))
    assert named(reply, words) is None
    assert named(reply, (*words, "none"), several=True) == ",".join(words)


@seeded
@given(st.text(), st.lists(st.text(max_size=4), min_size=2, max_size=3, unique=True))
def test_any_text_gives_one_label_or_none(noise, words):
    reading = read(f"{noise} {words[0]}", Answers(tuple(words)))
    assert reading is None or len(reading.named) == 1
