"""Answer words as a tree of tokens, so that one pass scores them all."""

from collections import defaultdict
from collections.abc import Sequence

import torch

Tokens = tuple[int, ...]


class AnswerTree:
    """A prefix tree (trie) of the answer words' tokens.

    An answer's probability is the product of the choices on its path, each made among only the
    tokens that continue some answer. So the network is read at the forks alone. `nodes` are the
    token prefixes that lead to a fork, parents first, starting with the empty one.
    """

    def __init__(self, answers: Sequence[Tokens]) -> None:
        following: dict[Tokens, set[int]] = defaultdict(set)
        for answer in answers:
            for depth, token in enumerate(answer):
                following[answer[:depth]].add(token)
        forks = [prefix for prefix, tokens in following.items() if len(tokens) > 1]
        self.nodes = sorted({fork[:depth] for fork in forks for depth in range(len(fork) + 1)})

        edges = [(fork, token) for fork in forks for token in sorted(following[fork])]
        self._node = torch.tensor([self.nodes.index(fork) for fork, _ in edges])
        self._token = torch.tensor([token for _, token in edges])
        self._siblings = self._node[:, None] == self._node[None, :]
        self._paths = _starts_with(answers, [(*fork, token) for fork, token in edges]).float()
        self.depths = torch.tensor([len(node) for node in self.nodes])
        #: Whether the node in a row may attend to the node in a column: itself, or an ancestor.
        self.sees = _starts_with(self.nodes, self.nodes)

    @property
    def tokens(self) -> list[int]:
        """The token that each node after the first adds."""
        return [node[-1] for node in self.nodes[1:]]

    def logits(self, states: torch.Tensor, head: torch.nn.Linear) -> torch.Tensor:
        """Each choice's logit, from the nodes' hidden states and those rows of the output layer."""
        logits = (states[self._node].float() * head.weight[self._token].float()).sum(dim=1)
        return logits if head.bias is None else logits + head.bias[self._token]

    def select(self, logits: torch.Tensor) -> torch.Tensor:
        """Each choice's logit, from the nodes' logits over the whole vocabulary."""
        return logits[self._node, self._token]

    def probabilities(self, logits: torch.Tensor) -> list[float]:
        """Each answer's probability, from the logits of the choices."""
        logits = logits.float().cpu()
        totals = logits.expand_as(self._siblings).masked_fill(~self._siblings, -torch.inf)
        return (self._paths @ (logits - totals.logsumexp(dim=1))).double().softmax(dim=0).tolist()


def _starts_with(rows: Sequence[Tokens], prefixes: Sequence[Tokens]) -> torch.Tensor:
    return torch.tensor([[row[: len(prefix)] == prefix for prefix in prefixes] for row in rows])
