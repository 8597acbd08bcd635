"""From names such as `hf/google/flan-t5-base` to Models that share one budget."""

from typing import Any

from unstick.experiments.settings import DEFAULT_MODEL, Access, several
from unstick.programs.errors import UnstickError
from unstick.programs.models.base import LOCAL, Model
from unstick.programs.models.budget import Budget


def budget_of(access: Access) -> Budget:
    for flag, cap in (("max-calls", access.max_calls), ("max-cost", access.max_cost)):
        if cap is not None and not cap >= 0:
            raise UnstickError(f"--{flag} cannot be {cap}.")
    return Budget(0 if access.dry_run else access.max_calls, access.max_cost)


def open_model(name: Any, access: Access, budget: Budget, revision: str | None = None) -> Model:
    """No weights are loaded, and no text is sent, until an answer is needed."""
    if isinstance(name, Model):
        name.budget = budget
        return name
    if not all(name.partition("/")):
        raise UnstickError(
            f"A model is named provider/name, such as {DEFAULT_MODEL} or openai/gpt-4o-mini, "
            f"not {name!r}."
        )
    if name.startswith(LOCAL):
        from unstick.programs.models.local.model import LocalModel

        precision = "fp32" if access.precision == "fp32" else None
        return LocalModel(name, revision=revision, precision=precision, budget=budget)

    from unstick.programs.models.remote.model import RemoteModel
    from unstick.programs.models.remote.price import Price

    return RemoteModel(
        name,
        api_base=next(iter(several(access.api_base)), None),
        confidence=access.confidence,
        price=Price.parse(access.price) if access.price else None,
        concurrency=access.concurrency,
        budget=budget,
    )
