"""`retrieval`: each text gets the labelled rows nearest to it as its examples."""

from unstick.optimizers.setup import Setup
from unstick.programs.examples import as_examples
from unstick.programs.retrieval import RetrievalProgram


def retrieval(setup: Setup) -> RetrievalProgram:
    return RetrievalProgram.of(setup.prompt(), as_examples(setup.searchable))
