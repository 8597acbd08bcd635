"""How prompts and answer words become a local Model's tokens."""

import re
from collections.abc import Sequence
from typing import Any

from unstick.models.local.tree import Tokens

# Left to start its reply freely, a chat model begins a sentence, not a label.
CHAT_LEAD_IN = "Answer:"
# Some templates would print today's date, and so change a score from day to day.
CHAT_OPTIONS = {"enable_thinking": False, "date_string": "26 Jul 2024"}


class Tokenizer:
    """A pretrained tokenizer, with its chat template and its special tokens escaped."""

    def __init__(self, pretrained: Any, encoder_decoder: bool) -> None:
        self.pretrained = pretrained
        self.is_chat = not encoder_decoder and pretrained.chat_template is not None
        self._word_start = "" if encoder_decoder else " "
        added = pretrained.added_tokens_decoder.values()
        special = {token.content for token in added if token.special and len(token.content) > 1}
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")

    def prompts(self, prompts: Sequence[str], scoring: bool = True) -> list[list[int]]:
        """The token ids of each prompt."""
        return self._encode(self.as_sent(prompts, scoring), add_special_tokens=not self.is_chat)

    def as_sent(self, prompts: Sequence[str], scoring: bool = True) -> list[str]:
        """The text of each prompt as the network gets it."""
        texts = [self._defuse(prompt) for prompt in prompts]
        lead_in = CHAT_LEAD_IN if scoring else ""
        return [self._as_chat(text) + lead_in for text in texts] if self.is_chat else texts

    def answers(self, words: Sequence[str]) -> list[Tokens]:
        """Each word's token ids, then the end token, which tells it from a longer word."""
        spelled = self._encode([self._word_start + self._defuse(word) for word in words])
        return [(*tokens, self.pretrained.eos_token_id) for tokens in spelled]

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

    def _as_chat(self, text: str) -> str:
        render, message = self.pretrained.apply_chat_template, {"role": "user", "content": text}
        return str(render([message], tokenize=False, add_generation_prompt=True, **CHAT_OPTIONS))

    def _defuse(self, text: str) -> str:
        """A special token in a user's text stays text: a space goes after its first character."""
        return self._special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)
