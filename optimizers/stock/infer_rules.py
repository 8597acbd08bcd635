"""`dspy.InferRules`: bootstrapped examples, and rules that a writer induces from labelled rows."""

from dataclasses import replace
from typing import Any

import dspy

from unstick.optimizers.setup import SEARCH_CALLS, Setup
from unstick.optimizers.stock.bootstrap import bootstrap
from unstick.optimizers.stock.search import StockSearch
from unstick.programs.prompted import PromptProgram

CANDIDATES, RULES, ROWS_TO_READ = 6, 6, 40
NO_RULES = "The model cannot write rules, so it added only examples. --proposer names a writer."


class _InferRules(dspy.InferRules):  # type: ignore[misc]
    def induce_natural_language_rules(self, predictor: Any, trainset: Any) -> str:
        """Rules that cannot be parsed would abort the stock search."""
        try:
            demos = self.get_predictor_demos(trainset[:ROWS_TO_READ], predictor)
            examples = self.format_examples(demos, predictor.signature)
            return str(self.rules_induction_program(examples))
        except dspy.AdapterParseError:
            return ""

    def update_program_instructions(self, predictor: Any, natural_language_rules: str) -> None:
        """The stock method changes a signature that all candidates share, so the last would win."""
        if natural_language_rules:
            shared = predictor.signature
            predictor.signature = shared.with_instructions(shared.instructions)
            super().update_program_instructions(predictor, natural_language_rules)


def infer_rules(setup: Setup) -> PromptProgram:
    if not setup.proposer.model:
        program = bootstrap(setup)
        program.search = replace(program.search, notes=(NO_RULES, *program.search.notes))
        return program
    search = StockSearch(setup, SEARCH_CALLS[setup.effort] // (CANDIDATES + 1))
    optimizer = _InferRules(CANDIDATES, RULES, metric=search.judge.metric, **search.demo_counts)
    optimizer.rules_induction_program.teacher_settings = {"lm": setup.proposer.lm(setup.seed)}
    sets = {"trainset": search.shown, "valset": search.scored}
    return search.run(lambda student: optimizer.compile(student, **sets), setup.proposer.name)
