"""Asks for the user's consent before a large spend."""

import sys

import pandas as pd

from unstick.errors import UnstickError
from unstick.settings import Access

LARGE_SPEND = 1.0
# Where a provider's price is unknown, this many tokens count as a large spend.
LARGE_TOKENS = 1_000_000


def confirm(question: str, access: Access) -> None:
    """Ask a yes-or-no question, unless --yes was given, and stop on anything but yes."""
    if access.yes:
        return
    if not sys.stdin or not (sys.stdin.isatty() or "ipykernel" in sys.modules):
        raise UnstickError(f"{question} To go ahead, add --yes.")
    if input(f"{question} Go ahead? [y/N] ").strip().lower() not in ("y", "yes"):
        raise UnstickError("Stopped before any text was sent.")


def confirm_spend(preview: pd.DataFrame, access: Access) -> None:
    """Ask before a large spend, by the `calls`, `tokens` and `cost` of `preview`.

    A cap on the cost is the user's consent to it.
    """
    if access.max_cost is not None:
        return
    allowed = (
        1.0
        if access.max_calls is None
        else min(1, access.max_calls / max(preview["calls"].sum(), 1))
    )
    cost = preview["cost"].sum() * allowed
    unpriced = preview.loc[preview["cost"].isna(), "tokens"].sum() * allowed
    if cost > LARGE_SPEND:
        confirm(f"This may cost about ${cost:,.2f}, less what is cached.", access)
    elif unpriced > LARGE_TOKENS and not access.api_base:
        confirm(f"This may send about {unpriced:,.0f} tokens, at an unknown price.", access)
