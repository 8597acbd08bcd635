"""Batches of like length."""

from collections.abc import Iterator, Sequence

# The share of a full batch at which padding costs more than starting another.
MOST_PADDING = 0.08


def batches(order: Sequence[int], sizes: Sequence[int], limit: int) -> Iterator[list[int]]:
    """Runs of `order`, shortest first, that with their padding fit `limit`, or hold one item."""
    batch: list[int] = []
    total = 0
    for position in order:
        padded = len(batch) * sizes[position]
        if batch and (padded + sizes[position] > limit or padded - total > limit * MOST_PADDING):
            yield batch
            batch, total = [], 0
        batch.append(position)
        total += sizes[position]
    if batch:
        yield batch
