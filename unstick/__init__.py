"""Find out whether a better prompt really fixes a model's labelling errors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unstick.api import *  # noqa: F403
    from unstick.optimizers.panel.optimizer import PanelOptimizer as PanelOptimizer
    from unstick.optimizers.race.optimizer import Race as Race
    from unstick.programs.errors import UnstickError as UnstickError
    from unstick.programs.task import Task as Task

# Each name is imported when it is first used, so that a command pays only for what it needs.
_HOMES = {
    "PanelOptimizer": "optimizers.panel.optimizer",
    "Race": "optimizers.race.optimizer",
    "Task": "programs.task",
    "UnstickError": "programs.errors",
} | dict.fromkeys(
    (
        "annotate",
        "compare",
        "datasets",
        "estimate",
        "export",
        "lm",
        "load",
        "optimize",
        "sample",
        "study",
    ),
    "api",
)
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unstick' has no attribute {name!r}")
    return getattr(import_module(f"unstick.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
