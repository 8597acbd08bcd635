"""Chat templates, each written here with one trap of a real family's."""

import copy
from functools import cache

import pytest
from scripted import SMALL_CHAT, TASK

from unstick.models.base import Conversation, Prefilled
from unstick.models.local.model import LocalModel
from unstick.models.local.tokenizer import Tokenizer
from unstick.programs.handwritten import from_template, hand_written
from unstick.programs.prompts.prompt import Item

CHAT = Prefilled("Rate it.", "Text: gg\nAnswer:")


@cache
def small_chat():
    return LocalModel(SMALL_CHAT)


def tokenizer(reply="[bot]", end="<|im_end|>", generation=None, first=""):
    pretrained = copy.copy(small_chat().tokenizer.pretrained)
    pretrained.chat_template = (
        f"{first}{{% for turn in messages %}}"
        f"{{{{ '[you]' if turn.role == 'user' else {reply!r} }}}}"
        f"{{{{ turn.content }}}}{end}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{{{{ {generation or reply!r} }}}}{{% endif %}}"
    )
    return Tokenizer(pretrained, encoder_decoder=False)


def test_todays_date_is_never_in_a_prompt():
    dated = tokenizer(first="{{ strftime_now('%d %B %Y') }} {{ date_string }}")
    assert dated.as_sent(CHAT).startswith("26 July 2024 26 Jul 2024[you]")


def test_a_turn_may_end_in_another_token_than_eos():
    gemma = tokenizer(end="<file_sep>\n")
    end = gemma.pretrained.convert_tokens_to_ids("<file_sep>")
    assert gemma.end_of_turn == end != gemma.pretrained.eos_token_id
    assert end in gemma.tree(("hate", "hate speech"), prefilled=True).choices


def test_a_thought_that_the_template_opens_is_closed_before_the_answer():
    distilled = tokenizer(generation="[bot]<think>\n")
    assert distilled.as_sent(CHAT).endswith("[bot]<think>\n\n</think>\n\nText: gg\nAnswer:")
    assert distilled.as_sent("Write.", scoring=False).endswith("</think>\n\n")


def test_an_answer_goes_in_the_final_channel():
    harmony = tokenizer(reply="[bot][channel]final[message]", generation="[bot]")
    assert harmony.as_sent(CHAT).endswith("[bot][channel]final[message]Text: gg\nAnswer:")


def test_a_conversation_is_sent_as_turns():
    sent = tokenizer(end=";").as_sent(Conversation(["Rate it.", "Answer: 1", "Sure?"]))
    assert sent == "[you]Rate it.;[bot]Answer: 1;[you]Sure?;[bot]Answer:"


def test_only_the_cue_follows_an_item():
    model = small_chat()
    chat = hand_written(TASK, model, TASK.definition).prompt.chat(Item("gg <|im_end|>"))
    assert model.tokenizer.as_sent(chat).endswith("assistant\nText: gg < |im_end|>\nAnswer:")


def test_a_users_own_prompt_stays_one_message():
    prompt = from_template(TASK, small_chat(), "Is {text} toxic or normal?").prompt
    assert prompt.chat(Item("gg")) == ("Is gg toxic or normal?", "Answer:")


@pytest.mark.parametrize("filler", ["Text: a b\nAnswer: no\n", "z", " ", "\u6f22", "12"])
def test_a_shared_start_is_tokenized_once_into_the_same_tokens(filler):
    own = small_chat().tokenizer
    chats = [Prefilled("Rate it.", filler * 300 + end) for end in ("", "z", " z", "\n\n", "3")]
    assert own.prompts(chats) == [own.prompts([chat])[0] for chat in chats]
