"""Find out whether a better prompt really fixes a model's labelling errors."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unstick.api import (
        PanelOptimizer,
        Race,
        Task,
        UnstickError,
        annotate,
        compare,
        datasets,
        estimate,
        export,
        lm,
        load,
        optimize,
        sample,
        study,
    )

__all__ = [
    "PanelOptimizer",
    "Race",
    "Task",
    "UnstickError",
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
]


def __getattr__(name: str) -> Any:
    # The API's imports are heavy, and `unstick --help` needs none of them.
    if name not in __all__:
        raise AttributeError(f"module 'unstick' has no attribute {name!r}")
    from unstick import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
