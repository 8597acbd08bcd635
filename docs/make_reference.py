"""Writes reference.md from the commands and the Python API: python docs/make_reference.py"""

import inspect
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

import unstick
from unstick.cli import app
from unstick.experiments.result import Result
from unstick.programs.program import Program

PAGE = Path(__file__).with_name("reference.md")
HEAD = """# Reference

Made from the code by `python docs/make_reference.py`; a test checks that it is current.

## Commands

`python -m unstick` is the same as `unstick`. The exit status is 1 for a problem that the message
names, 2 for a usage error, 3 at a cap on spending, and 130 after Ctrl-C.
"""
PYTHON = """## Python

Each command is a function, and `**options` takes its flags, with `_` for `-`. A DataFrame can stand
for a file, and a list for a flag that repeats. A problem that you can act on raises `UnstickError`.
"""
MEMBERS = {
    Result: ["table", "tables", "predictions", "summary", "best"],
    Program: ["annotate", "describe"],
}


def commands():
    """A flag that an earlier command has explained is only named."""
    explained = set()
    for name, command in typer.main.get_command(app).commands.items():
        yield f"### unstick {name}\n\n{command.help}\n"
        rows = {row(parameter): spelled(parameter) for parameter in command.params}
        if new := [line for line in rows if line not in explained]:
            yield "\n".join(["| | meaning | default |", "| --- | --- | --- |", *new]) + "\n"
        if old := [flag for line, flag in rows.items() if line in explained]:
            yield f"As above: {', '.join(old)}.\n"
        explained |= rows.keys()


def spelled(parameter):
    flags = [flag for flag in parameter.opts + parameter.secondary_opts if flag.startswith("--")]
    return ", ".join(f"`{flag}`" for flag in flags or [parameter.name.upper()])


def row(parameter):
    kind = parameter.type_descriptor.annotation
    choices = ", ".join(f"`{choice}`" for choice in get_args(kind) if get_origin(kind) is Literal)
    meaning = parameter.help + (f" One of {choices}." if choices else "")
    default = (
        ""
        if parameter.default in (None, [], "") or parameter.default is False
        else parameter.default
    )
    return f"| {spelled(parameter)} | {meaning} | {'required' if parameter.required else default} |"


def entry(name, thing):
    call = ""
    if inspect.isfunction(thing) or hasattr(thing, "compile"):
        signature = inspect.signature(thing)
        bare = [
            p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
        ]
        call = str(inspect.Signature(bare))
    text, _, example = inspect.getdoc(thing).partition("Example:")
    text, _, arguments = text.partition("Args:")
    lines = [f"- `{name}{call}`", f"  {' '.join(text.split())}"]
    for argument, meaning in re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE):
        lines.append(f"  - `{argument}`: {' '.join(meaning.split())}")
    lines += [f"  - Example: `{line}`" for line in re.findall(r">>> (.*)", example)]
    return "\n".join(lines)


def page():
    names = sorted(unstick.__all__, key=lambda name: (name[0].isupper(), name))
    api = [entry(f"unstick.{name}", getattr(unstick, name)) for name in names]
    api += [
        entry(f"{kind.__name__}.{name}", getattr(kind, name))
        for kind, members in MEMBERS.items()
        for name in members
    ]
    return "\n".join([HEAD, *commands(), PYTHON, *api]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
