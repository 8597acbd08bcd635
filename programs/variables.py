"""The Programs of a codebook's variables, which label the same texts."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from unstick.codebook import Codebook
from unstick.programs.program import Program


class Programs(dict[str, Program]):
    """A Program for each variable, by name."""

    @property
    def codebook(self) -> Codebook:
        return Codebook({name: program.task for name, program in self.items()})

    def annotate(self, texts: Iterable[Any] | pd.DataFrame) -> pd.DataFrame:
        """Each variable's Predictions side by side, as `stance_prediction` and so on."""
        texts = list(texts) if isinstance(texts, Iterator) else texts
        parts = [program.annotate(texts).add_prefix(f"{name}_") for name, program in self.items()]
        return pd.concat(parts, axis=1)
