"""A chat template, as the text before a reply and the text that ends one."""

import re
from datetime import date
from functools import cached_property, lru_cache
from itertools import cycle
from typing import Any

# Some templates would print today's date, and so change a score from day to day.
DAY = date(2024, 7, 26)
OPTIONS = {"enable_thinking": False, "date_string": f"{DAY:%d %b %Y}"}
TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
# Stands for the reply. No template treats a private-use character specially.
REPLY = "\ue000"
THINK, THOUGHT = "<think>", "</think>"


class ChatTemplate:
    """A tokenizer's chat template, for the turns so far and a reply without reasoning."""

    def __init__(self, pretrained: Any) -> None:
        self._pretrained = pretrained
        template = pretrained.get_chat_template()
        self._template = TODAY.sub(lambda call: repr(DAY.strftime(call[2])), template)
        self.before_reply = lru_cache(64)(self._before_reply)

    def before_turn(self, *turns: str) -> str:
        """The template's own generation prompt, after which some models first reason."""
        return self._render(list(turns), add_generation_prompt=True)

    @cached_property
    def after_reply(self) -> str:
        """What ends the model's turn, which need not be the tokenizer's `eos_token`."""
        return self._render(["Hello", REPLY]).rpartition(REPLY)[2].strip()

    def _before_reply(self, *turns: str) -> str:
        # Only a whole turn shows what stands right before an answer, such as gpt-oss's channel.
        whole, turn = self._render([*turns, REPLY]).rpartition(REPLY)[0], self.before_turn(*turns)
        if turn.rstrip().endswith(THINK):
            return f"{turn.rstrip()}\n\n{THOUGHT}\n\n"
        return whole if whole.startswith(turn) else turn

    def _render(self, turns: list[str], **options: Any) -> str:
        roles = zip(cycle(("user", "assistant")), turns)
        messages = [{"role": role, "content": content} for role, content in roles]
        render = self._pretrained.apply_chat_template
        return str(
            render(messages, chat_template=self._template, tokenize=False, **OPTIONS, **options)
        )
