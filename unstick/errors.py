"""The errors that a user can act on."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UnstickError(Exception):
    """A problem whose message names the cause. The command line shows it without a traceback."""


def unknown(what: str, name: str, choices: Iterable[str]) -> UnstickError:
    return UnstickError(f"Unknown {what} {name!r}. Choose from: {', '.join(choices)}.")


def invalid(source: object, error: ValidationError) -> UnstickError:
    """Name each mistake in a file by its key."""
    mistakes = []
    for mistake in error.errors():
        key = ".".join(map(str, mistake["loc"]))
        message = mistake["msg"].removeprefix("Value error, ")
        if mistake["type"] == "extra_forbidden":
            message = "unknown key"
        if key == "format" and isinstance(mistake["input"], int):
            return UnstickError(
                f"{source} is in format {mistake['input']}, which this version of Unstick does not "
                "know. A later one may read it."
            )
        mistakes.append(f"{key}: {message}" if key else message)
    return UnstickError(f"{source}: {'; '.join(mistakes)}")
