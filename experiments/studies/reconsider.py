"""Reconsideration: three more chat turns, in which the Model sees its earlier answers."""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from unstick.experiments.conditions import Condition
from unstick.models.base import Conversation
from unstick.optimizers.setup import Setup
from unstick.programs.predictions import Scores
from unstick.programs.program import Program
from unstick.programs.prompted import Answer, PromptProgram
from unstick.programs.prompts.prompt import Item

AGAIN, ARE_YOU_SURE = "Look at the text again. ", "Are you sure of your answer? Think again. "
# What a chat template adds to a turn, at most.
TOKENS_A_TURN = 12


class Reconsidering(Program):
    """A Program that holds one conversation about each item, and gives its last answer.

    Each of the `turns` supplies a message of the user's. The first is zero-shot.
    """

    def __init__(self, turns: list[PromptProgram]) -> None:
        super().__init__(turns[0].task, turns[0].model)
        self.turns = turns

    def _score(self, items: list[Item]) -> Scores:
        first, *later = self.turns
        scores = first.score(items)
        chats = [Conversation([str(query.chat)]) for query in first.queries(items)]
        for turn in later:
            queries = turn.queries(items)
            chats = [
                Conversation([*chat, reply, str(query.chat)])
                for chat, reply, query in zip(chats, self._replies(scores), queries, strict=True)
            ]
            sent = list(map(self._within_window, chats))
            replies = turn.model.score(sent, [query.prompt.answers for query in queries])
            answers = [
                Answer(query, reply, query.shortened or kept != chat)
                for query, reply, kept, chat in zip(queries, replies, sent, chats, strict=True)
            ]
            scores = turn.scores_of(items, answers)
        return scores

    def _replies(self, scores: Scores) -> list[str]:
        """Each answer and its confidence, as the assistant's turn."""
        first, replies = self.turns[0], []
        is_stated = first.model.states_confidence(self.task.multilabel)
        form = "{} {} | {:.0f}" if is_stated else "{} {} (confidence {:.0f})"
        chosen, confidences = self.rule.choose(scores.probabilities), self.decide(scores).confidence
        for own, confidence in zip(chosen, confidences, strict=True):
            words = ", ".join(compress(first.style.words, own)) or first.prompt.answers.words[-1]
            said = form.format(first.style.wording.cue, words, 100 * confidence)
            replies.append("I cannot say." if np.isnan(confidence) else said)
        return replies

    def _within_window(self, chat: Conversation) -> Conversation:
        """The conversation, less its first exchanges if it is too long."""
        model = self.turns[0].model
        while model.window and len(chat) > 1:
            if model.count_tokens([str(chat)])[0] + TOKENS_A_TURN * len(chat) <= model.window:
                break
            chat = Conversation(chat[2:])
        return chat

    def describe(self) -> str:
        messages = (f"User:\n{turn.describe()}" for turn in self.turns)
        return "\n\nAssistant:\n{its answer and confidence}\n\n".join(messages)


def _up_to(turn: int, setup: Setup) -> Program:
    def message(opening: str, prompt: PromptProgram) -> PromptProgram:
        return prompt.varied(opening + prompt.instruction, replace(prompt.style, prefill=False))

    zero_shot = setup.prompt(definition=False)
    turns = [
        zero_shot,
        message(AGAIN, setup.prompt(definition=False, examples=True)),
        message(AGAIN, setup.prompt()),
        message(ARE_YOU_SURE, zero_shot),
    ]
    return Reconsidering(turns[: turn + 1])


TURNS = [
    Condition(f"turn-{turn}", "hand-written", partial(_up_to, turn), fits_rule=False)
    for turn in (1, 2, 3)
]
