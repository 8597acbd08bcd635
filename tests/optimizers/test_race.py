from pathlib import Path
from typing import Literal

import dspy
import numpy as np
import pandas as pd
import pytest
from exports import scripted_export
from scripted import RUDE, TASK, Scripted, as_training, chat, is_rude, judge, noise, text_in

import unstick
from unstick.errors import UnstickError
from unstick.models.lm import as_lm
from unstick.objectives import Objective
from unstick.optimizers.race.mining import is_about, mined_rules
from unstick.optimizers.race.optimizer import Race
from unstick.optimizers.teleprompter import UNCHANGED
from unstick.programs.handwritten import hand_written
from unstick.programs.prompts.prompt import LAYOUTS
from unstick.task import Task

ROWS = as_training(chat(400))


def race(script, rows=ROWS, name="test/scripted", **options):
    start = hand_written(TASK, Scripted(script, name), TASK.definition)
    return Race(**options).fit(start, rows, Objective())


def obeys(prompt, words):
    """It knows no rude word but those that the codebook quotes, and obeys one harmful rule."""
    codebook, text = prompt.partition("Options:")[0], text_in(prompt)
    odds = noise(text) + 3 * any(f'"{word}"' in codebook for word in RUDE if word in text)
    odds += 0.5 * is_rude(text) + 4 * ("HARM" in codebook and not is_rude(text))
    return 1 / (1 + np.exp(-odds)), 1 / (1 + np.exp(odds))


def test_it_mines_the_words_that_the_model_misses_within_its_budget():
    found = race(obeys, budget=900)
    [rule] = found.style.rules
    assert all(f'"{word}"' in rule for word in RUDE)
    assert rule.endswith("are usually toxic.")
    [kept] = [trial for trial in found.search.rules if trial.kept]
    assert kept.source == "mined"
    assert kept.fixed > 3 * kept.broken
    assert len(found.model.asked) <= 900
    assert all(TASK.definition in prompt and "toxic" in prompt for prompt in found.model.asked)


def test_a_written_rule_stays_only_if_it_helps_and_a_harmful_one_is_dropped_early():
    requests = []
    helpful = 'A hidden meaning, e.g. "ez", is toxic.'

    def write(prompt, seed):
        requests.append(prompt)
        return (
            f"Sure! Here it is.\n**Rule:** {helpful} This fixes it."
            if len(requests) % 2
            else "HARM is always toxic."
        )

    def script(prompt, words):
        text = text_in(prompt)
        skill = 3 if helpful in prompt else 0.5
        odds = (0 if "HARM" in prompt else skill) * np.sign(noise(f"label {text}")) + noise(text)
        return 1 / (1 + np.exp(-odds)), 1 / (1 + np.exp(odds))

    rows = as_training(pd.DataFrame({"text": [f"message {number}" for number in range(600)]}))
    rows["gold"] = ["toxic" if noise(f"label {text}") > 0 else "normal" for text in rows["text"]]
    found = race(script, rows, proposer=Scripted(None, "test/writer", write))
    assert found.style.rules == (helpful,)
    tried = {trial.rule: trial for trial in found.search.rules}
    assert tried["HARM is always toxic."].rows == tried[helpful].rows / 3
    assert all(TASK.definition in request and "\n  But " in request for request in requests)
    # No rule is checked on a row that it was drawn from.
    checked = {text_in(prompt) for prompt in found.model.asked if helpful in prompt}
    assert not [text for text in checked if f'"{text}"' in "".join(requests)]


@pytest.mark.slow
def test_a_run_says_which_of_the_users_rules_help_and_saves_the_learnt_ones(store):
    own = ['"idiot", "loser" and "trash" are insults.', "Do HARM."]
    task = TASK.model_copy(update={"rules": own})
    sizes = {"train_size": 600, "test_size": 100}
    result = scripted_export(Scripted(obeys), "rules,race", chat(900), task, **sizes)
    tried = result.tables["rules"]
    assert list(tried["kept"][tried["source"] == "yours"]) == [True, False]
    assert "Of your 2 rules, 1 helped." in " ".join(result.table["notes"])
    saved = Task.read(Path("out/task.toml"))
    [learnt] = saved.learnt.rules
    assert (saved.rules, '"moron"' in learnt) == (own, True)
    prompts = result.tables["prompts"].set_index("condition")["prompt"]
    assert ("Do HARM." in prompts["rules"], "Do HARM." in prompts["race"]) == (True, False)
    loaded = unstick.load("out/best", model=Scripted(obeys))
    assert learnt in loaded.describe() == result.best.describe()

    for test_size, is_tried in (100, True), (200, False):
        sizes["test_size"] = test_size
        again = scripted_export(Scripted(obeys), "rules,race", chat(900), saved, **sizes)
        assert ("an earlier run" in set(again.tables["rules"]["source"])) == is_tried
        assert learnt not in again.tables["prompts"].set_index("condition")["prompt"]["rules"]


def test_cross_validation_saves_no_rule_since_each_was_drawn_from_test_items(store):
    result = scripted_export(Scripted(obeys), "race", chat(450), train_size=None, test_size=None)
    assert result.tables["rules"]["kept"].any()
    assert not Task.read(Path("out/task.toml")).learnt.rules


def test_terms_are_found_in_unspaced_scripts_and_not_by_chance():
    texts = [
        f"{'你是笨蛋垃圾'[n % 2 * 4 :][:4] if n % 3 == 0 else '大家好'}第{n}局" for n in range(90)
    ]
    gold = TASK.encode(["normal" if n % 3 else "toxic" for n in range(90)])
    unasked = np.full(gold.shape, np.nan)
    rule = mined_rules(texts, gold, unasked, TASK.names)[0]
    assert (is_about(rule, texts) == gold[:, 0]).all()

    rng = np.random.default_rng(0)
    babble = [" ".join(f"w{n}" for n in rng.integers(500, size=12)) for _ in range(90)]
    rules = [mined_rules(babble, rng.permutation(gold), unasked, TASK.names) for _ in range(10)]
    assert sum(map(bool, rules)) <= 4


@pytest.mark.parametrize(("price", "examples"), [(0.0, 48), (1.0, 4)])
def test_many_examples_must_pay_for_themselves(price, examples, monkeypatch):
    monkeypatch.setattr(Scripted, "estimate", lambda self, calls, tokens: price)
    skills = {1: 0.3, 5: 0.8, 17: 0.8, 49: 0.88}
    found = race(judge(lambda prompt: skills[prompt.count("Answer:")]), as_training(chat(900)))
    assert len(found.prompt.examples) == examples


def test_a_model_that_cannot_write_gets_the_layout_that_suits_it():
    found = race(judge(lambda prompt: 3.0 if "\nIs it " in prompt else 0.3))
    assert found.style.wording == LAYOUTS["question"]


def test_answer_words_that_help_only_beside_examples_are_found():
    found = race(judge(lambda prompt: 3.0 if "Answer: not toxic" in prompt else 0.3))
    assert found.style.words == ("toxic", "not toxic")
    assert found.predict.demos


def test_a_prompt_that_only_moves_the_bias_does_not_win():
    def script(prompt, words):
        return judge(bias=4.0 if "Options: toxic, normal\nText" in prompt else 0.0)(prompt, words)

    found = race(script)
    assert UNCHANGED in found.notes()
    assert found.rule.shifts[0] < -3


def test_with_a_model_that_ignores_them_few_rules_are_kept():
    def luck(prompt, words):
        first = 1 / (1 + 2.7 ** noise(prompt))
        return first, 1 - first

    tried = [rule for seed in range(8) for rule in race(luck, seed=seed).search.rules]
    assert sum(rule.kept for rule in tried) <= len(tried) / 5 > 1


def test_it_compiles_a_plain_dspy_program():
    class Rate(dspy.Signature):
        comment: str = dspy.InputField()
        stars: Literal[1, 5] = dspy.OutputField(desc="One star for abuse.")

    model = Scripted(judge(lambda prompt: 5.0))
    examples = [
        dspy.Example(comment=text, stars=1 if gold == "toxic" else 5).with_inputs("comment")
        for text, gold in zip(ROWS["text"], ROWS["gold"], strict=True)
    ]
    with dspy.context(lm=as_lm(model)):
        compiled = Race(budget=200).compile(dspy.Predict(Rate), trainset=examples)
        compiled.save("compiled.json")
        loaded = Race.load(dspy.Predict(Rate), "compiled.json")
        assert (loaded.program.rule, loaded.program.prompt) == (
            compiled.program.rule,
            compiled.program.prompt,
        )
        with pytest.raises(UnstickError, match="Literal"):
            Race().compile(dspy.Predict("question -> answer"), trainset=examples)
    assert (compiled(comment="you idiot").stars, compiled(comment="thanks").stars) == (1, 5)
    assert "One star for abuse." in model.asked[-1]
    assert text_in(model.asked[-1]) == "thanks"


def test_failed_items_and_overlong_candidates_cost_nothing_more():
    def script(prompt, words):
        return "failed" if noise(text_in(prompt)) > 1 else judge()(prompt, words)

    start = hand_written(TASK, Scripted(script, window=84), TASK.definition)
    Race(budget=300).fit(start, ROWS, Objective())
    assert len(set(start.model.asked)) == len(start.model.asked) <= 300
