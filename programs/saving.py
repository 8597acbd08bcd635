"""How DSPy saves a Program that is part of a user's own module."""

from typing import Any

from dspy.predict.parameter import Parameter


class WholeState(Parameter):  # type: ignore[misc]
    """A module's whole state, as one of its parameters.

    DSPy saves a module by its parameters, and never calls the `dump_state` of a module within it.
    """

    def __init__(self, module: Any) -> None:
        self.dump_state, self.load_state = module.dump_state, module.load_state

    def reset(self) -> None:
        """DSPy's optimizers reset what they will learn, and they do not learn this."""
