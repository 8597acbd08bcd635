"""Whether a Model can continue a data set's texts, as it could if it had seen them."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from unstick.models.base import Model, Sampling
from unstick.models.encoders.embeddings import Encoder

OVERLAPS = ["rouge_l", "bertscore", "cosine"]
SHOWN_SHARE, LEAST_WORDS, MOST_WORDS = 0.4, 5, 100
BERTSCORE_MODEL, BERTSCORE_LAYER = "distilbert/distilbert-base-uncased", 5


def memorization(model: Model, texts: Iterable[str], encoder: Encoder) -> dict[str, float]:
    """The overlap of the greedy continuation of each text's first 40% with the other 60%."""
    from rouge_score.rouge_scorer import RougeScorer

    words = [split[:MOST_WORDS] for split in map(str.split, texts) if len(split) >= LEAST_WORDS]
    cuts = [round(SHOWN_SHARE * len(each)) for each in words]
    starts = [" ".join(each[:cut]) for each, cut in zip(words, cuts, strict=True)]
    prompts = [f"Continue this text, word for word:\n{start}" for start in starts]
    rests = [each[cut:] for each, cut in zip(words, cuts, strict=True)]
    longest = max(map(len, rests), default=0)
    replies = model.generate(prompts, Sampling(max_tokens=min(2 * longest, 64)))
    real, written = [], []
    for rest, reply in zip(rests, replies, strict=True):
        # A refusal says nothing about what the Model remembers.
        if reply.status == "ok":
            real.append(" ".join(rest))
            # Cut to the same length, or a talkative Model would lose on precision alone.
            written.append(" ".join(reply.text.split()[: len(rest)]) or ".")
    if not real:
        return {"texts": 0} | dict.fromkeys(OVERLAPS, np.nan)
    rouge = map(RougeScorer(["rougeL"]).score, real, written, strict=True)
    return {
        "texts": len(real),
        "rouge_l": float(np.mean([scores["rougeL"].fmeasure for scores in rouge])),
        "bertscore": float(_bert_scorer().score(written, real)[2].mean()),
        "cosine": float((encoder.embed(written) * encoder.embed(real)).sum(axis=1).mean()),
    }


@cache
def _bert_scorer() -> Any:
    from bert_score import BERTScorer

    return BERTScorer(BERTSCORE_MODEL, BERTSCORE_LAYER)
