"""From an export back to a Program, on the Model that it was measured on."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from unstick.models.base import LOCAL, Model
from unstick.models.budget import Budget
from unstick.models.opening import address_of, budget_of, check_addresses, open_model
from unstick.models.spending import confirm
from unstick.own_code import own_object
from unstick.programs.program import Program
from unstick.programs.rule import Rule
from unstick.programs.state import from_parts, upgraded
from unstick.programs.variables import Programs
from unstick.settings import Access
from unstick.tracking.exports.export import read_export
from unstick.tracking.exports.variables import exports_in


def load_programs(folder: Path, model: Any, access: Access, module: Any = None) -> Programs:
    """The Program of each variable in an export. They share their Model and one budget."""
    budget = budget_of(access)

    @cache
    def opened(record: tuple[tuple[str, str], ...]) -> Model:
        return _open(dict(record), model, access, budget)

    exports = exports_in(folder.expanduser())
    return Programs({name: _program(own, opened, module) for name, own in exports.items()})


def load_program(folder: Path, model: Any, access: Access, module: Any = None) -> Program:
    """The Program in an export. `module` is the user's own class or module, if it is of one."""
    return load_programs(folder, model, access, module)[""]


def _program(folder: Path, open_: Callable[[Any], Model], module: Any) -> Program:
    stored, task, arrays = read_export(folder)
    opened = open_(tuple(stored.model.items())) if stored.model else None
    own = module and own_object(module, "named_predictors")
    program = from_parts(stored.kind, upgraded(stored.settings, task), arrays, task, opened, own)
    return program.with_rule(Rule.stored(task, stored.shifts))


def _open(record: dict[str, str], named: Any, access: Access, budget: Budget) -> Model:
    name = named or record.get("name", "")
    access = replace(
        access, confidence="stated" if record.get("confidence") == "stated" else "auto"
    )
    if not isinstance(name, str) or name.startswith(LOCAL):
        # "mixed" gave the labels of fp32, which settled every answer near the cut.
        if access.precision == "auto" and record.get("precision") in ("fp32", "mixed"):
            access = replace(access, precision="fp32")
        return open_model(name, access, budget, record.get("revision"))

    # An export can come from anyone, so only the user can say that texts may go to its address.
    check_addresses([name], access)
    given = address_of(name, access)
    if not (given or access.dry_run or (named and not record.get("api_base"))):
        address = record.get("api_base") or f"the provider {name.partition('/')[0]}"
        confirm(f"This Program sends your texts to {name} at {address}.", access)
    reach = replace(access, api_base=given or record.get("api_base") or None)
    model: Any = open_model(name, reach, budget)
    model.expected = record.get("served")
    return model  # type: ignore[no-any-return]
