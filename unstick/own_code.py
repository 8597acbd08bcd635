"""A user's own modules and optimizers, given as objects or named as `FILE.py:NAME`."""

import importlib.util
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from unstick.errors import UnstickError
from unstick.settings import several


def named_objects(given: Any, needed: str) -> dict[str, Any]:
    """From a dict, or from the command line's `NAME=FILE.py:NAME`. Each must have `needed`."""
    if not isinstance(given, Mapping):
        if not all(isinstance(entry, str) for entry in several(given)):
            raise UnstickError('Give `programs` and `optimizers` names, as {"mine": module}.')
        pairs = (re.fullmatch(r"(?:([^=]+)=)?(.*?:?(\w*))", entry) for entry in several(given))
        given = {found[1] or found[3]: found[2] for found in pairs if found}
    return {name: own_object(value, needed) for name, value in given.items()}


def own_object(given: Any, needed: str) -> Any:
    """The object itself, the one that a text names, or a new one of a class."""
    try:
        found = _imported(given) if isinstance(given, str) else given
        found = found() if isinstance(found, type) else found
    except Exception as error:
        raise UnstickError(
            f"Cannot load {given}: {error!r}. Name an object, or a class that takes no arguments, "
            "as FILE.py:NAME or PACKAGE.MODULE:NAME."
        ) from error
    if not hasattr(type(found), needed):
        raise UnstickError(f"{given!r} has no `{needed}` method.")
    return found


def _imported(place: str) -> Any:
    file, _, name = place.rpartition(":")
    if not file.endswith(".py"):
        return resolve_name(place)
    path = Path(file).expanduser().resolve()
    spec: Any = importlib.util.spec_from_file_location(f"own_{path.stem}", path)
    # Like a script, it may import its neighbours.
    sys.path.append(str(path.parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)
