from typing import Literal

import dspy
import pytest
from scripted import TASK, Scripted, as_training, chat, judge, noise, text_in

from unstick.errors import UnstickError
from unstick.models.lm import as_lm
from unstick.objectives import Objective
from unstick.optimizers.race.optimizer import Race
from unstick.optimizers.teleprompter import UNCHANGED
from unstick.programs.handwritten import hand_written
from unstick.programs.prompts.prompt import LAYOUTS

ROWS = as_training(chat(400))


def race(script, rows=ROWS, name="test/scripted", **options):
    start = hand_written(TASK, Scripted(script, name), TASK.definition)
    return Race(**options).fit(start, rows, Objective())


def test_it_finds_a_planted_layout_within_its_budget_and_keeps_the_definition():
    found = race(judge(lambda prompt: 3.0 if "\nIs it " in prompt else 0.3), budget=600)
    assert found.style.wording == LAYOUTS["question"]
    assert len(found.model.asked) <= 600
    assert all(TASK.definition in prompt and "toxic" in prompt for prompt in found.model.asked)
    # On all of its rows, the budget would pay for only two candidates.
    assert len({trial.prompt for trial in found.search.trials}) >= 5


def test_a_prompt_that_only_moves_the_bias_does_not_win():
    def script(prompt, words):
        return judge(bias=4.0 if "Options: toxic, normal\nText" in prompt else 0.0)(prompt, words)

    found = race(script)
    assert UNCHANGED in found.notes()
    assert found.rule.shifts[0] < -3


def test_of_two_equally_good_prompts_the_shorter_wins():
    found = race(
        judge(
            lambda prompt: (
                0.3
                if prompt.count("Answer:") == 1 and "text?\nOptions: toxic, normal\nText" in prompt
                else 9.0
            )
        )
    )
    assert UNCHANGED not in found.notes()
    assert not found.prompt.examples


def test_with_shuffled_labels_it_mostly_keeps_the_start():
    def luck(prompt, words):
        first = 1 / (1 + 2.7 ** noise(prompt))
        return first, 1 - first

    kept = [UNCHANGED in race(luck, seed=seed, budget=300).notes() for seed in range(8)]
    assert sum(kept) >= 6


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
