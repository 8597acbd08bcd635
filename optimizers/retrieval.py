"""`retrieval`: each text gets the labelled rows nearest to it as its examples."""

import pandas as pd

from unstick.optimizers.setup import Setup
from unstick.programs.examples import as_examples
from unstick.programs.language import choose_encoder
from unstick.programs.retrieval import RetrievalProgram


def retrieval(setup: Setup) -> RetrievalProgram:
    pool, encoder = setup.searchable, choose_encoder(setup.train["text"])
    program = RetrievalProgram.of(setup.prompt(), as_examples(pool), encoder=encoder.name)
    program.groups = pd.factorize(pool.get("group", pool["text"]))[0].tolist()
    return program
