"""Command-line flags from the settings that the Python API takes as keywords."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from unstick.settings import PANELS, Access, FileOptions

type Command = Callable[..., None]


class StrictCommand(TyperCommand):
    """A command that refuses a repeat of a flag with one value. Typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for flag, count in Counter(given).items():
            if count > 1 and not (flag.multiple or flag.is_flag):
                hint = " Give a file of test rows with --test-file." * (flag.name == "dataset")
                ctx.fail(f"{flag.opts[0]} takes one value, and was given {count}.{hint}")
        return super().parse_args(ctx, args)


def with_flags(settings: type[Access | FileOptions]) -> Callable[[Command], Command]:
    """Give a command's `**options` a flag for each field of the settings."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        by_panel = sorted(fields(settings), key=lambda field: PANELS.index(field.metadata["panel"]))
        for field in by_panel:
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
            keyword = inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default)
            own.append(keyword.replace(annotation=annotation))
        command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return command

    return decorate
