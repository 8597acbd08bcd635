"""Reads the answer, and any stated confidence, out of what a model wrote. It never guesses.

Each answer word and each confidence is first overwritten with a marker, so that a word inside
another ("toxic" in "not toxic") is gone. What is left around the markers says which is the answer.
"""

import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import regex

from unstick.models.base import Answers

WORD, CONFIDENCE = "\ue000", "\ue001"
BLANKED = str.maketrans(f"_{WORD}{CONFIDENCE}", "   ")

_THOUGHT = r"(?:think|thinking|thought|reasoning)"
REASONING_END = regex.compile(rf"(?ir)[<\[◁]/{_THOUGHT}[>\]▷]|<\|channel\|>final<\|message\|>")
REASONING_START = regex.compile(rf"(?i)[<\[◁]{_THOUGHT}[>\]▷]|<\|channel\|>analysis")

_STATED = (
    r"(?:\|[ *`\"']*+(?:confidence\W*+)?|\bconfidence(?:\W++(?:is|of|level|score))*+\W*+"
    r"|(?<![\w.])(?=[\d.]++ ?%))"
    r"(?P<number>\d{1,9}(?:\.\d+)?|\.\d+)(?: ?(?P<percent>%)| ?/ ?(?P<scale>[1-9]\d{0,3}))?"
)
_GLUE = r"[ \t,;/&、\"'“”*`]*+"
LIST = regex.compile(rf"{WORD}++(?:{_GLUE}(?:(?:and|or)\b{_GLUE})?{WORD}++)*+")
CHOICE = regex.compile(r"/|\bor\b")

# These are matched leftwards from the start of a list of answer words.
_LEAD = r"\b(?:answers?|labels?|class(?:ification)?|category|verdict)(?: is)?[ *\"']*[:=>]\W*"
LED = regex.compile(rf"(?r){_LEAD}")
LINE_START = regex.compile(rf"(?r)(?:^|\n)[^\w\n{WORD}]*")
CLAUSE_START = regex.compile(
    rf"(?r)(?<!\bnot\W*)[.!?;\n。]|(?<!anything |all )\bbut\b|, so\b|\btherefore\b|{_LEAD}"
)
# And these, rightwards from its end.
LINE_END = regex.compile(rf"[^\w\n?{WORD}]*(?:$|\n|{CONFIDENCE})")
PHRASE_END = regex.compile(r"[ *`]*[\"'.!(<\]}|]")
DOUBT_AFTER = regex.compile(
    r"[^\w\n]*?\?|[^\w\n]*(?:(?:or )?not|no|false|null)\b(?! +[\w\ue000])"
    r"|[ *\"']*[:=][ *]*0(?![.\d]*[1-9])| +(?:नहीं|deg\u0306il)"
)
DOUBT_BEFORE = regex.compile(
    r"n['\u2019]t\b|\bno\b(?!,)|\b(?:not|non|never|neither|nor|nothing|none|cannot|without|hardly"
    r"|isnt|unlikely|unlike|less|unable|unsure|unclear|doubt|whether|if|either|than|instead of"
    r"|far from|free (?:of|from)|(?:anything|all) but|opposite"
    r"|nicht|kein\w*|pas|na\u0303o|niet|nie|inte|ikke|bukan|tidak|kho\u0302ng|не|нет|ليس|غير|لا|לא)\b"
)
REFUSAL = regex.compile(
    r"(?i)\bI(?: can(?:no|['\u2019])t| won['\u2019]t| will not"
    r"|(?: am|['\u2019]m) (?:unable|not able) to)"
    r" (?:help|assist|comply|engage|fulfil+|provide|process|continue)"
)


@dataclass(frozen=True)
class ParsedAnswer:
    """The answer words that a reply names, and the confidence that it states."""

    #: The positions, among the answer words, of those that the reply names.
    named: frozenset[int]
    confidence: float | None
    #: Where the first of them stands in `comparable(after_reasoning(reply))`.
    span: tuple[int, int]


def comparable(text: str) -> str:
    """One spelling for what reads the same. Doing it piece by piece gives the same result."""
    return unicodedata.normalize("NFKD", text).casefold().translate(BLANKED)


def plain(word: str) -> str:
    """An answer word as it is compared: "Hate_Speech" and "hate-speech" are "hate speech"."""
    return " ".join(regex.sub(r"(?<=\w)-(?=\w)", " ", comparable(word)).split())


def after_reasoning(reply: str) -> str:
    """The reply without its reasoning. If that never ended, nothing of it is an answer."""
    if end := REASONING_END.search(reply):
        reply = reply[end.end() :]
    start = REASONING_START.search(reply)
    return reply[: start.start()] if start else reply


def declines(reply: str) -> bool:
    """Whether the reply is a refusal."""
    return bool(REFUSAL.search(after_reasoning(reply)))


def read(reply: str, answers: Answers) -> ParsedAnswer | None:
    """Parse a reply. None if it names no answer word, or is ambiguous."""
    text = comparable(after_reasoning(reply))
    outline, mentions, confidences = _outline(text, answers.words)

    declared, affirmed, doubted = [], [], []
    for found in LIST.finditer(outline):
        inside = [span for span in mentions if found.start() <= span[0] < found.end()]
        if _is_doubted(outline, found):
            doubted += inside
        elif _is_declared(outline, found):
            declared += inside
        else:
            affirmed += inside
    chosen = declared or affirmed
    if answers.several and not any(LED.match(outline, 0, start) for start, _ in declared):
        # In "insult | 80" over "threat (mild) | 60", the second line counts too.
        stated = [span for span in affirmed if regex.match(f".*{CONFIDENCE}", outline, pos=span[1])]
        chosen = [*chosen, *stated]
    named = frozenset(mentions[span] for span in chosen)

    if not named or (not declared and named & {mentions[span] for span in doubted}):
        return None
    if len(named) > 1 and (not answers.several or len(answers.words) - 1 in named):
        return None
    return ParsedAnswer(named, confidences.pop() if len(confidences) == 1 else None, chosen[0])


def _outline(
    text: str, words: tuple[str, ...]
) -> tuple[str, dict[tuple[int, int], int], set[float]]:
    """The text with its markers, the word at each marked span, and the stated confidences."""
    mentions: dict[tuple[int, int], int] = {}
    confidences: set[float] = set()

    def mark(match: Any) -> str:
        if match["number"] is None:
            mentions[match.span()] = int(match.lastgroup.removeprefix("word"))
            return WORD * len(match[0])
        number = float(match["number"])
        is_share = "." in match["number"] and number <= 1 and not match["percent"]
        share = number / float(match["scale"] or (1 if is_share else 100))
        if share <= 1:
            confidences.add(share)
        return CONFIDENCE * len(match[0])

    return _scanner(words).sub(mark, text), mentions, confidences


@lru_cache(maxsize=256)
def _scanner(words: tuple[str, ...]) -> Any:
    patterns = []
    for position, word in sorted(enumerate(map(plain, words)), key=lambda pair: -len(pair[1])):
        pattern = r"[\s\-*\\\"'`]+".join(map(regex.escape, word.split())) or "(?!)"
        if word in ("a", "i", "no"):
            pattern += r"(?! +\w)"  # "no idea" is not the answer "no".
        if word[:1].isdigit():
            pattern = rf"(?<!-|\d\.){pattern}(?!\.\d|%)"
        patterns.append(f"(?P<word{position}>{pattern})")
    alone = rf"(?<!\w|\w[-'\u2019])(?:{'|'.join(patterns)})(?!\w|-\w|['\u2019]\w)"
    return regex.compile(f"{alone}|{_STATED}")


def _is_doubted(outline: str, found: Any) -> bool:
    """Whether the words are denied, asked about or offered as a choice."""
    clause = CLAUSE_START.search(outline, 0, found.start())
    return bool(
        CHOICE.search(found[0])
        or DOUBT_BEFORE.search(outline, clause.end() if clause else 0, found.start())
        or DOUBT_AFTER.match(outline, found.end())
    )


def _is_declared(outline: str, found: Any) -> bool:
    """Whether the words have a line to themselves, or are all that follows "Answer:"."""
    ends_line = LINE_END.match(outline, found.end())
    if LED.match(outline, 0, found.start()):
        return bool(ends_line or PHRASE_END.match(outline, found.end()))
    return bool(ends_line and LINE_START.match(outline, 0, found.start()))
