"""Command-line flags from the settings that the Python API takes as keywords."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated

import typer

from unstick.experiments.settings import PANELS, Access

Command = Callable[..., None]


def with_flags(settings: type[Access]) -> Callable[[Command], Command]:
    """Give a command's `**options` a flag for each field of the settings."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        for field in sorted(
            fields(settings), key=lambda field: PANELS.index(field.metadata["panel"])
        ):
            about, kind, default = field.metadata, field.type, field.default
            if about["repeats"]:
                kind, default = list[str], []
            elif default is None and kind not in (int | None, float | None):
                kind = str | None
            name = f"--{field.name.replace('_', '-')}"
            flag = typer.Option(
                name, help=about["help"], rich_help_panel=about["panel"], show_default=bool(default)
            )
            annotation = Annotated[kind, flag]  # type: ignore[valid-type]
            own.append(
                inspect.Parameter(
                    field.name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=default,
                    annotation=annotation,
                )
            )
        command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return command

    return decorate
