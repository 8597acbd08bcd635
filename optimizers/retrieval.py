"""`retrieval`: each text gets the labelled rows nearest to it as its examples."""

import pandas as pd

from unstick.models.encoders.language import choose_encoder
from unstick.objectives import Objective
from unstick.optimizers.setup import Setup
from unstick.optimizers.teleprompter import Optimizer
from unstick.programs.examples import as_examples, example_count
from unstick.programs.prompted import PromptProgram
from unstick.programs.trained.retrieval import RetrievalProgram


def retrieval(setup: Setup) -> RetrievalProgram:
    return Retrieval().fit(setup.prompt(), setup.searchable, setup.objective)


class Retrieval(Optimizer):
    """Makes the labelled rows a pool, from which each text gets its nearest as examples."""

    def fit(
        self, start: PromptProgram, rows: pd.DataFrame, objective: Objective
    ) -> RetrievalProgram:
        self.require(start, start.is_lone, "a lone dspy.Predict")
        pooled = start.varied(examples=as_examples(rows))
        # Rounding in bf16 differs between processors, and would give a text other examples.
        encoder = choose_encoder(rows["text"], exact=True)
        groups = pd.factorize(rows.get("group", rows["text"]))[0].tolist()
        return RetrievalProgram(pooled, example_count(start.task), encoder, groups)
