import inspect
import re
from collections import Counter
from dataclasses import replace

import dspy
import pytest
from scripted import TASK, Scripted, as_training, chat, judge

from unstick.models.budget import Budget, BudgetError
from unstick.objectives import Objective
from unstick.optimizers.proposer import Proposer
from unstick.optimizers.race.optimizer import race
from unstick.optimizers.setup import Setup
from unstick.optimizers.stock.bootstrap import bootstrap
from unstick.optimizers.stock.gepa import feedback, gepa
from unstick.optimizers.stock.infer_rules import NO_RULES, infer_rules
from unstick.optimizers.stock.mipro import mipro
from unstick.optimizers.stock.search import StockSearch
from unstick.optimizers.stock.simba import NO_ADVICE, simba
from unstick.optimizers.teleprompter import UNCHANGED
from unstick.programs.examples import as_examples
from unstick.programs.program import BUILT_IN
from unstick.programs.rule import Rule

ROWS = as_training(chat(160, share=4))


def start(script, proposer=None, rows=ROWS, **model):
    searchable = rows.assign(validation=False)
    return Setup(TASK, Scripted(script, **model), searchable, Objective(), 0, Proposer(proposer))


def any_new_instruction_helps(prompt):
    return 0.0 if "\nWhich label fits the text?\n" in prompt else 4.0


def test_the_mean_of_the_metric_is_the_objective_whatever_the_bias():
    means = []
    for bias in 0.0, 5.0:
        search = StockSearch(start(judge(bias=bias)), 100)
        evaluate = dspy.Evaluate(devset=search.scored, metric=search.judge.metric)
        search.run(
            lambda student, evaluate=evaluate: means.append(evaluate(student).score) or student
        )
        assert means[-1] / 100 == pytest.approx(search.judge.trials[0].score, abs=0.002)
    assert means[0] == pytest.approx(means[1])
    assert 70 < means[0] < 95


def test_bootstrap_covers_both_labels_under_a_biased_model():
    found = bootstrap(start(judge(bias=-1.5)))
    assert Counter(demo.label for demo in found.predict.demos) == {"toxic": 2, "normal": 2}
    assert all(demo.augmented for demo in found.predict.demos)


@pytest.mark.parametrize("optimize", [mipro, gepa])
def test_several_candidates_are_scored_and_a_better_instruction_is_found(optimize):
    setup = start(judge(any_new_instruction_helps))
    program, found = setup.prompt(), optimize(setup)
    assert found.instruction != program.instruction
    assert found.prompt.definition == TASK.definition
    best = max(found.search.trials, key=lambda trial: trial.score)
    assert best.score > found.search.trials[0].score + 0.2
    assert program.instruction in found.search.trials[0].prompt
    assert program.instruction not in best.prompt
    assert found.search.proposer == BUILT_IN
    assert len({prompt.split("\n")[2] for prompt in program.model.asked}) >= 3
    assert UNCHANGED not in found.notes()


@pytest.mark.parametrize("optimize", [mipro, gepa])
def test_an_optimizer_that_ends_where_it_began_says_so(optimize):
    assert UNCHANGED in optimize(start(judge(lambda prompt: 9.0))).notes()


def test_an_unparseable_proposal_costs_one_candidate():
    seeds = []

    def write(prompt, seed):
        if "proposed_instruction" not in prompt:
            return "<observations>Chat.</observations><summary>Chat.</summary>"
        seeds.extend({seed} - set(seeds))
        return (
            "???"
            if seed == seeds[0]
            else f"<proposed_instruction>Try {seed}.</proposed_instruction>"
        )

    setup = start(judge(any_new_instruction_helps), Scripted(None, "test/writer", write))
    examples = setup.prompt().as_own(as_examples(ROWS[:20]))
    [proposals] = setup.proposer.propose(setup.prompt(), examples, 4, seed=0).instructions
    assert set(proposals) == {f"Try {seed}." for seed in seeds[1:]}
    assert len(proposals) == 3

    found = mipro(setup)
    assert found.instruction.startswith("Try ")
    assert found.search.proposer == "test/writer"


class Writer(Scripted):
    """Answers each field that a DSPy prompt asks for, and keeps the prompts."""

    can_write = True

    def __init__(self, script=None):
        super().__init__(script, "test/writer", self.reply)
        self.read = []

    def reply(self, prompt, seed):
        self.read.append(prompt)
        if "<new_instruction>" not in prompt and "new_instruction" in prompt:
            return '{"new_instruction": "Look closely."}'
        asked = prompt.partition("Your output fields are:")[2].partition("Output format")[0]
        fields = re.findall(r"\d\. `(\w+)` \(", asked)
        values = dict.fromkeys(fields, "Look closely.")
        values["module_advice"] = '<entry key="module">\nLook closely.\n</entry>'
        return "".join(f"<{name}>\n{values[name]}\n</{name}>\n" for name in fields)


def looking_helps(prompt):
    return 4.0 if "Look closely." in prompt else 0.3


@pytest.mark.parametrize("optimize", [mipro, gepa, simba, infer_rules])
def test_a_model_that_can_write_is_its_own_proposer_and_sees_the_whole_codebook(optimize):
    model = Writer(judge(looking_helps))
    task = TASK.model_copy(update={"labels": {"toxic": "meant to hurt", "normal": "all else"}})
    setup = replace(start(None), task=task, model=model, proposer=Proposer.choose(None, model))
    found = optimize(setup)
    assert "Look closely." in found.instruction
    assert found.search.proposer == "test/writer"
    for part in TASK.definition, TASK.context, "meant to hurt":
        assert all(part in prompt for prompt in model.read)


@pytest.mark.parametrize(("optimize", "note"), [(simba, NO_ADVICE), (infer_rules, NO_RULES)])
def test_with_no_writer_it_adds_examples_and_says_so(optimize, note):
    found = optimize(start(judge(lambda prompt: 3.0 if prompt.count("Answer:") > 1 else 0.3)))
    assert found.predict.demos
    assert note in found.notes()


def test_gepas_feedback_has_the_probabilities_and_the_confused_pair():
    program = start(lambda prompt, words: (0.2, 0.8)).prompt().with_rule(Rule())
    said = feedback("toxic", program(text="you moron"))
    assert "confused toxic with normal" in said
    assert "normal 0.80, toxic 0.20" in said


@pytest.mark.parametrize("optimize", [bootstrap, mipro, gepa, race])
def test_it_starts_from_the_users_own_prompt(optimize):
    own = "House rules apply. Is it {either}?\nText: {text}"
    setup = replace(start(judge()), task=TASK.model_copy(update={"prompts": {"mine": own}}))
    optimize(setup)
    assert all("House rules apply." in prompt for prompt in setup.model.asked)


@pytest.mark.parametrize("optimize", [mipro, gepa])
def test_a_spent_budget_is_not_taken_for_a_score_of_zero(optimize):
    setup = start(judge())
    setup.model.budget = Budget(max_calls=150)
    with pytest.raises(BudgetError):
        optimize(setup)


def test_dspy_still_has_the_private_step_that_we_replace():
    assert "self._propose_instructions(" in inspect.getsource(dspy.MIPROv2.compile)


def test_a_proposal_that_outgrows_the_window_costs_one_candidate():
    writer = Scripted(
        None, "test/writer", lambda prompt, seed: f'{{"new_instruction": "{"long " * 400}"}}'
    )
    assert UNCHANGED in gepa(start(judge(), writer, ROWS[:40], window=200)).notes()
