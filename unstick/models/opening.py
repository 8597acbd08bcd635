"""Opens Models by names such as `hf/google/flan-t5-base`, with one shared budget."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import dspy

from unstick.errors import UnstickError
from unstick.models.base import LOCAL, Model
from unstick.models.budget import Budget, Price
from unstick.models.lm import ModelLM, as_model
from unstick.settings import DEFAULT_MODEL, Access, several


def budget_of(access: Access) -> Budget:
    """The Budget that the user's caps set. A dry run allows no call."""
    for flag, cap in (("max-calls", access.max_calls), ("max-cost", access.max_cost)):
        if cap is not None and not cap >= 0:
            raise UnstickError(f"--{flag} cannot be {cap}.")
    return Budget(0 if access.dry_run else access.max_calls, access.max_cost)


def address_of(name: str, access: Access) -> str | None:
    """The address given for this model as MODEL=ADDRESS, or else the one for all API models."""
    addresses = _addresses(access)
    return addresses.get(name) or addresses.get("")


def check_addresses(names: Sequence[Any], access: Access) -> None:
    """Refuse an address under a mistyped name, whose model would go to the provider's server."""
    for name in _addresses(access).keys() - {"", *(n for n in names if isinstance(n, str))}:
        raise UnstickError(f"--api-base names {name}, which is not a model of this run.")


def check_distinct(models: Sequence[Model]) -> None:
    """Refuse two names for one model. Some servers answer to any name."""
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
    """The Model for a name or a `dspy.LM`. It loads and sends nothing until it is asked."""
    if isinstance(name, ModelLM):
        name = as_model(name)
    if isinstance(name, Model):
        return name.spend_from(budget)
    is_lm = isinstance(name, dspy.BaseLM)
    if not (is_lm or (isinstance(name, str) and all(name.partition("/")))):
        raise UnstickError(
            f"A model is named provider/name, such as {DEFAULT_MODEL} or openai/gpt-4o-mini, "
            f"or is a dspy.LM. {name!r} is neither."
        )
    if not is_lm and name.startswith(LOCAL):
        from unstick.models.local.model import LocalModel

        precision = "fp32" if access.precision == "fp32" else None
        return LocalModel(
            name,
            revision=revision,
            precision=precision,
            confidence=access.confidence,
            budget=budget,
        )

    from unstick.models.remote.model import RemoteModel

    return RemoteModel(
        name,
        api_base=address_of(name, access),
        confidence=access.confidence,
        price=Price.parse(access.price) if access.price else None,
        concurrency=access.concurrency,
        budget=budget,
    )
