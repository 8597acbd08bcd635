import inspect
from collections import Counter

import dspy
import pytest
from scripted import TASK, Scripted, as_training, chat, judge

from unstick.optimizers.balanced import BalancedMetric, balanced_sets
from unstick.optimizers.bootstrap import bootstrap
from unstick.optimizers.finish import UNCHANGED
from unstick.optimizers.gepa import gepa
from unstick.optimizers.mipro import mipro
from unstick.optimizers.proposer import Proposer
from unstick.optimizers.setup import Setup
from unstick.programs.counts import Objective
from unstick.programs.models.budget import Budget, BudgetError

ROWS = as_training(chat(160, share=4))


def start(script, proposer=None, rows=ROWS, **model):
    searchable = rows.assign(validation=False)
    return Setup(TASK, Scripted(script, **model), searchable, Objective(), 0, Proposer(proposer))


def any_new_instruction_helps(prompt):
    return 0.0 if "\nWhich label fits the text?\n" in prompt else 4.0


def test_always_answering_the_majority_scores_a_half():
    _, scored = balanced_sets(as_training(chat(200, share=20)), TASK, 100)
    metric, majority = BalancedMetric(TASK, scored), dspy.Prediction(label="normal")
    assert sum(metric(example, majority) for example in scored) / len(scored) == pytest.approx(0.5)


def test_bootstrap_covers_both_labels_under_a_biased_model():
    found = bootstrap(start(judge(bias=-1.5)))
    assert Counter(demo.label for demo in found.predict.demos) == {"toxic": 2, "normal": 2}
    assert all(demo.augmented for demo in found.predict.demos)


@pytest.mark.parametrize("optimize", [mipro, gepa])
def test_several_candidates_are_scored_and_a_better_instruction_is_found(optimize):
    setup = start(judge(any_new_instruction_helps))
    program, found = setup.prompt(), optimize(setup)
    assert found.instruction != program.instruction
    assert found.definition == TASK.definition
    assert found.search.candidates >= 2
    assert max(found.search.trials) > found.search.trials[0] + 0.2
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
    proposals = setup.proposer.propose(setup.prompt(), balanced_sets(ROWS, TASK, 0)[0], 4, seed=0)
    assert proposals == [f"Try {seed}." for seed in seeds[1:]]
    assert len(proposals) == 3

    found = mipro(setup)
    assert found.instruction.startswith("Try ")
    assert found.search.proposer == "test/writer"


def test_gepa_reflects_with_a_proposer():
    writer = Scripted(
        None,
        name="test/writer",
        write=lambda prompt, seed: '{"new_instruction": "Look closely."}',
    )
    found = gepa(start(judge(any_new_instruction_helps), writer))
    assert "Look closely." in found.instruction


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
