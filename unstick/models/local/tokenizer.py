"""How prompts and answer words become a local Model's tokens."""

import re
from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any

from unstick.models.base import ChatPrompt, turns_and_prefill
from unstick.models.local.chat import ChatTemplate
from unstick.models.local.tree import AnswerTree, Tokens

# Left to start its reply freely, a chat model begins a sentence, not a label.
CHAT_LEAD_IN = "Answer:"
# What all prompts start with is tokenized once, but for its last characters.
OVERLAP_CHARACTERS, OVERLAP_TOKENS = 120, 8


class Tokenizer:
    """A pretrained tokenizer, with its chat template and its special tokens escaped."""

    def __init__(self, pretrained: Any, encoder_decoder: bool) -> None:
        self.pretrained = pretrained
        is_chat = not encoder_decoder and pretrained.chat_template is not None
        self.chat = ChatTemplate(pretrained) if is_chat else None
        self._word_start = "" if encoder_decoder else " "
        added = pretrained.added_tokens_decoder.values()
        special = {token.content for token in added if token.special and len(token.content) > 1}
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")

    def prompts(self, prompts: Sequence[ChatPrompt], scoring: bool = True) -> list[list[int]]:
        """The token ids of each prompt."""
        texts = [self.as_sent(prompt, scoring) for prompt in prompts]
        return self._encode_alike(texts) if self.chat else self._encode(texts, True)

    def as_sent(self, prompt: ChatPrompt, scoring: bool = True) -> str:
        """The text of a prompt as the network gets it."""
        if not self.chat:
            return self._defuse(str(prompt))
        turns, prefill = turns_and_prefill(prompt)
        turns = tuple(map(self._defuse, turns))
        if prefill is not None:
            return self.chat.before_reply(*turns) + self._defuse(prefill)
        if scoring:
            return self.chat.before_turn(*turns) + CHAT_LEAD_IN
        return self.chat.before_reply(*turns).rstrip(" ")

    def answers(self, words: Sequence[str]) -> list[Tokens]:
        """Each word's token ids."""
        return list(map(tuple, self._encode([self._word_start + self._defuse(w) for w in words])))

    def tree(self, words: Sequence[str], prefilled: bool) -> AnswerTree:
        """In a prefilled reply, an answer may end its line as well as the turn."""
        ends = [self.pretrained.eos_token_id]
        if prefilled and self.chat:
            ends = [self.end_of_turn, self._encode(["a\n"])[0][-1]]
        return AnswerTree(self.answers(words), tuple(ends))

    @cached_property
    def end_of_turn(self) -> int:
        [ending] = self._encode([self.chat.after_reply if self.chat else ""])
        added = self.pretrained.added_tokens_decoder
        return next((token for token in ending if token in added), self.pretrained.eos_token_id)

    def readable_share(self, texts: Sequence[str]) -> list[float]:
        """For each text, the share of its characters that are in no unknown token."""
        encoded = self.pretrained(list(texts), return_offsets_mapping=True, verbose=False)
        unknown = self.pretrained.unk_token_id
        lost = [
            sum(b - a for token, (a, b) in zip(tokens, spans, strict=True) if token == unknown)
            for tokens, spans in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        ]
        return [1 - count / max(len(text), 1) for count, text in zip(lost, texts, strict=True)]

    def _encode(self, texts: list[str], add_special_tokens: bool = False) -> list[list[int]]:
        if not texts:
            return []
        encoded = self.pretrained(
            texts, add_special_tokens=add_special_tokens, return_attention_mask=False, verbose=False
        )
        return list(encoded["input_ids"])

    def _encode_alike(self, texts: list[str]) -> list[list[int]]:
        """As `_encode`. With dozens of examples, it would take as long as a small network does."""
        shared = commonprefix(texts)  # noqa: RUF071
        if (cut := len(shared) - OVERLAP_CHARACTERS) > OVERLAP_CHARACTERS and len(texts) > 2:
            head, overlap, *tails = self._encode([shared, *(t[cut:] for t in [shared, *texts])])
            # After a few tokens, a text is split the same way wherever its start was cut off.
            at, same = len(overlap) - OVERLAP_TOKENS, slice(len(overlap) - OVERLAP_TOKENS // 2)
            agree = at > 0 and head[-OVERLAP_TOKENS:] == overlap[at:]
            if agree and all(tail[same] == overlap[same] for tail in tails):
                return [head[:-OVERLAP_TOKENS] + tail[at:] for tail in tails]
        return self._encode(texts)

    def _defuse(self, text: str) -> str:
        """A special token in a user's text stays text: a space goes after its first character."""
        return self._special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)
