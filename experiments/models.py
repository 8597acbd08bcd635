"""From names such as `hf/google/flan-t5-base` to Models that share one budget."""

import re
from collections.abc import Sequence
from itertools import combinations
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


def address_of(name: str, access: Access) -> str | None:
    """The address given for this model as MODEL=ADDRESS, or else the one for all API models."""
    addresses = _addresses(access)
    return addresses.get(name) or addresses.get("")


def check_addresses(names: Sequence[Any], access: Access) -> None:
    """An address under a mistyped name would leave its model to the provider's own server."""
    for name in _addresses(access).keys() - {"", *(n for n in names if isinstance(n, str))}:
        raise UnstickError(f"--api-base names {name}, which is not a model of this run.")


def check_distinct(models: Sequence[Model]) -> None:
    """Some servers answer to any name with the one model that they have."""
    for first, second in combinations(models, 2):
        if first.is_same_as(second):
            raise UnstickError(
                f"{first.name} and {second.name} are one model: the same answers to both names. "
                "Give each its own server, as --api-base MODEL=ADDRESS."
            )


def _addresses(access: Access) -> dict[str, str]:
    addresses: dict[str, str] = {}
    for entry in filter(None, several(access.api_base)):
        named = re.fullmatch(r"(?!\w+://)([^=]+)=(\w+://.*)", entry.strip())
        name, address = named.groups() if named else ("", entry)
        if addresses.setdefault(name, address) != address:
            raise UnstickError(
                f"--api-base gives two addresses for {name or 'the same models'}. Say which "
                "model each is for, as --api-base MODEL=ADDRESS."
            )
    return addresses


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
        api_base=address_of(name, access),
        confidence=access.confidence,
        price=Price.parse(access.price) if access.price else None,
        concurrency=access.concurrency,
        budget=budget,
    )
