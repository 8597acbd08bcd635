"""Find out whether a better prompt really fixes a model's labelling errors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unstick.api import *  # noqa: F403
    from unstick.errors import UnstickError as UnstickError
    from unstick.optimizers.panel.optimizer import PanelOptimizer as PanelOptimizer
    from unstick.optimizers.race.optimizer import Race as Race
    from unstick.task import Task as Task

# Each name is imported when it is first used, so that a command pays only for what it needs.
_CLASSES = {
    "PanelOptimizer": "optimizers.panel.optimizer",
    "Race": "optimizers.race.optimizer",
    "Task": "task",
    "UnstickError": "errors",
}
_COMMANDS = ("annotate", "compare", "datasets", "estimate", "export", "optimize", "sample", "study")
__all__ = [*_CLASSES, *_COMMANDS, "lm", "load"]  # noqa: F405


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'unstick' has no attribute {name!r}")
    return getattr(import_module(f"unstick.{_CLASSES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
