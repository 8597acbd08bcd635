"""Answer words as a tree of tokens, so that one pass scores them all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch

type Tokens = tuple[int, ...]


class AnswerTree:
    """A prefix tree (trie) of the answer words' tokens.

    An answer's probability is the product of the choices on its path, each made among only the
    tokens that continue some answer. So the network is read at the forks alone. `nodes` are the
    token prefixes that lead to a fork, parents first, starting with the empty one.
    """

    def __init__(self, answers: Sequence[Tokens], ends: Tokens) -> None:
        # Any of the `ends` tells an answer from a longer one that starts with it.
        starts = {answer[:depth] for answer in answers for depth in range(len(answer))}
        self.spellings = [[(*a, end) for end in ends] if a in starts else [a] for a in answers]
        paths = [path for own in self.spellings for path in own]
        following: dict[Tokens, set[int]] = defaultdict(set)
        for path in paths:
            for depth, token in enumerate(path):
                following[path[:depth]].add(token)
        forks = [prefix for prefix, tokens in following.items() if len(tokens) > 1]
        self.nodes = sorted(
            {()} | {fork[:depth] for fork in forks for depth in range(len(fork) + 1)}
        )

        edges = [(fork, token) for fork in forks for token in sorted(following[fork])]
        #: The tokens whose logits are needed.
        self.choices = [token for _, token in edges]
        self._node = torch.tensor([self.nodes.index(fork) for fork, _ in edges], dtype=torch.long)
        self._siblings = self._node[:, None] == self._node[None, :]
        self._paths = starts_with(paths, [(*fork, token) for fork, token in edges]).double()

    def probabilities(self, logits: torch.Tensor, columns: Mapping[int, int]) -> list[float]:
        """Each answer's probability, from a row of logits for each node, with a token's column."""
        if not self.choices:
            return [1 / len(self.spellings) for _ in self.spellings]
        logits = logits[self._node, [columns[token] for token in self.choices]].double()
        totals = logits.expand_as(self._siblings).masked_fill(~self._siblings, -torch.inf)
        shares = (self._paths @ (logits - totals.logsumexp(dim=1))).softmax(dim=0)
        return [sum(own.tolist()) for own in shares.split(list(map(len, self.spellings)))]


def starts_with(rows: Sequence[Tokens], prefixes: Sequence[Tokens]) -> torch.Tensor:
    return torch.tensor([[row[: len(prefix)] == prefix for prefix in prefixes] for row in rows])
