"""From an export back to a Program, on the Model that it was measured on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from unstick.experiments.models import address_of, budget_of, check_addresses, open_model
from unstick.experiments.settings import Access
from unstick.experiments.spending import confirm
from unstick.programs.models.base import LOCAL, Model
from unstick.programs.program import Program
from unstick.tracking.export import read_export, restore


def load_program(folder: Path, model: Any, access: Access) -> Program:
    stored, task, arrays = read_export(folder.expanduser())
    opened = _open(stored.model, model, access) if stored.model else None
    return restore(stored, task, arrays, opened)


def _open(record: dict[str, str], named: Any, access: Access) -> Model:
    name = named or record.get("name", "")
    if isinstance(name, Model) or name.startswith(LOCAL):
        if access.precision == "auto" and record.get("precision") == "fp32":
            access = replace(access, precision="fp32")
        return open_model(name, access, budget_of(access), record.get("revision"))

    # An export can come from anyone, so only the user can say that texts may go to its address.
    check_addresses([name], access)
    given = address_of(name, access)
    if not (given or access.dry_run or (named and not record.get("api_base"))):
        address = record.get("api_base") or f"the provider {name.partition('/')[0]}"
        confirm(f"This Program sends your texts to {name} at {address}.", access)
    reach = replace(
        access,
        api_base=given or record.get("api_base") or None,
        confidence="stated" if record.get("confidence") == "stated" else "auto",
    )
    model: Any = open_model(name, reach, budget_of(access))
    model.expected = record.get("served")
    return model  # type: ignore[no-any-return]
