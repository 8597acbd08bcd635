"""A user's own Teleprompter, with their metric and settings."""

import copy
import inspect
from typing import Any

import dspy

from unstick.models.lm import as_lm, as_model
from unstick.optimizers.setup import SEARCH_CALLS, Setup
from unstick.optimizers.stock.search import StockSearch
from unstick.optimizers.teleprompter import Optimizer
from unstick.programs.program import Program


def own_optimizer(setup: Setup, optimizer: Any) -> Program:
    if isinstance(optimizer, Optimizer):
        return optimizer.fit(setup.student(), setup.searchable, setup.objective)
    search, optimizer = StockSearch(setup, SEARCH_CALLS[setup.effort] // 7), copy.copy(optimizer)
    writer = setup.proposer.lm(setup.seed)
    for name, lm in vars(optimizer).items():
        # Through a Model, its own LMs' calls are cached, counted and capped too.
        if name == "task_model":
            optimizer.task_model = as_lm(setup.model)
        elif isinstance(lm, dspy.BaseLM):
            model = as_model(lm).spend_from(setup.model.budget)
            writer = as_lm(model, temperature=lm.kwargs.get("temperature"))
            setattr(optimizer, name, writer)
        elif name == "prompt_model":
            optimizer.prompt_model = writer

    taken = inspect.signature(optimizer.compile).parameters
    trainset = search.shown if "valset" in taken else search.shown + search.scored
    offered = {"trainset": trainset, "valset": search.scored, "eval_kwargs": {}}
    given = {name: value for name, value in offered.items() if name in taken}
    return search.run(lambda student: optimizer.compile(student, **given))
