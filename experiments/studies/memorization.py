"""Whether a Model can continue a data set's texts, as it could if it had seen them."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from unstick.programs.embeddings import Encoder
from unstick.programs.models.base import Model, Sampling

MEASURES = ["rouge_l", "bertscore", "cosine"]
SHOWN_SHARE, LEAST_WORDS, MOST_WORDS = 0.4, 5, 100
BERTSCORE_MODEL, BERTSCORE_LAYER = "distilbert/distilbert-base-uncased", 5


def memorization(model: Model, texts: Iterable[str], encoder: Encoder) -> dict[str, float]:
    """The greedy continuation of each text's first 40% of words, against the other 60%."""
    from rouge_score.rouge_scorer import RougeScorer

    words = [split[:MOST_WORDS] for split in map(str.split, texts) if len(split) >= LEAST_WORDS]
    cuts = [round(SHOWN_SHARE * len(each)) for each in words]
    prompts = [
        f"Continue this text, word for word:\n{' '.join(each[:cut])}"
        for each, cut in zip(words, cuts, strict=True)
    ]
    rests = [each[cut:] for each, cut in zip(words, cuts, strict=True)]
    longest = max(map(len, rests), default=0)
    replies = model.generate(prompts, Sampling(max_tokens=min(2 * longest, 64)))
    # A refusal says nothing about what the Model remembers.
    rests = [rest for rest, reply in zip(rests, replies, strict=True) if reply.status == "ok"]
    replies = [reply for reply in replies if reply.status == "ok"]
    if not replies:
        return {"texts": 0} | dict.fromkeys(MEASURES, np.nan)

    real = [" ".join(rest) for rest in rests]
    # Cut to the same length, or a talkative Model would lose on precision alone.
    written = [
        " ".join(reply.text.split()[: len(rest)]) or "."
        for reply, rest in zip(replies, rests, strict=True)
    ]
    rouge = RougeScorer(["rougeL"])
    return {
        "texts": len(real),
        "rouge_l": float(
            np.mean(
                [rouge.score(*pair)["rougeL"].fmeasure for pair in zip(real, written, strict=True)]
            )
        ),
        "bertscore": float(_bert_scorer().score(written, real)[2].mean()),
        "cosine": float((encoder.embed(written) * encoder.embed(real)).sum(axis=1).mean()),
    }


@cache
def _bert_scorer() -> Any:
    from bert_score import BERTScorer

    return BERTScorer(BERTSCORE_MODEL, BERTSCORE_LAYER)
