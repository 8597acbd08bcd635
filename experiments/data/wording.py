"""Counts and lists for notes and errors."""

from collections.abc import Iterable


def counted(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(values: Iterable[object], most: int = 12) -> str:
    names = [repr(str(value)[:40]) for value in values]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def left_out(count: int, why: str) -> list[str]:
    return [f"Left out {counted(count)} {why}."] if count else []
