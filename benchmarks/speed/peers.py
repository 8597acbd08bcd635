"""The fastest ways to label without Unstick that we know. Each reads the answers' first tokens.

As a script, it labels a file: python peers.py PEER REPOSITORY PROMPTS.json OUTPUT.json
"""

import copy
import json
import os
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
import transformers
from measuring import KEPT

# Faster than 2,048 for transformers on flan-t5-base with 2 cores. It is not tuned for the others.
TOKENS_A_BATCH = 768


class Peer:
    def __init__(self, repository):
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
        self.seq2seq = transformers.AutoConfig.from_pretrained(repository).is_encoder_decoder

    def shares(self, prompts, answers):
        """A row for each prompt, from the token with which each answer starts."""
        tokens = self.tokenizer(prompts, add_special_tokens=self.seq2seq)["input_ids"]
        shared = 0 if self.seq2seq else len(os.path.commonprefix(tokens))  # noqa: RUF071
        order = np.argsort([len(row) for row in tokens], kind="stable")
        with torch.inference_mode():
            logits = self.logits(tokens[0][:shared], [tokens[at][shared:] for at in order], answers)
        return logits.float().softmax(dim=1).numpy()[np.argsort(order)]


class Transformers(Peer):
    """bf16, batches sorted by length, one forward pass, and a prefix cache where one can be had."""

    def __init__(self, repository):
        super().__init__(repository)
        auto = transformers.AutoModelForSeq2SeqLM if self.seq2seq else transformers.AutoModel
        self.network = auto.from_pretrained(repository, dtype=torch.bfloat16).eval()

    def logits(self, prefix, rows, answers):
        cache = None if self.seq2seq else self.network(torch.tensor([prefix])).cache
        parts, start = [], 0
        while start < len(rows):
            end = start + 1
            while end < len(rows) and (end + 1 - start) * len(rows[end]) <= TOKENS_A_BATCH:
                end += 1
            batch = self.tokenizer.pad(
                {"input_ids": rows[start:end]}, padding_side="right", return_tensors="pt"
            )
            parts.append(self._batch(batch, cache, answers))
            start = end
        return torch.cat(parts)

    def _batch(self, batch, cache, answers):
        count = len(batch["input_ids"])
        if self.seq2seq:
            first = torch.zeros(count, 1, dtype=torch.long)
            output = self.network(**batch, decoder_input_ids=first, use_cache=False)
            return output.logits[:, 0, answers]
        cache = copy.deepcopy(cache)
        cache.batch_repeat_interleave(count)
        states = self.network(batch["input_ids"], cache=cache).last_hidden_state
        last = states[torch.arange(count), batch["attention_mask"].sum(dim=1) - 1]
        # SmolLM2's output layer is its embedding table.
        return last.float() @ self.network.embed_tokens.weight[answers].float().T


class CTranslate2(Peer):
    """int8, one decoding step, and a static prompt where one can be had."""

    def __init__(self, repository):
        import ctranslate2

        super().__init__(repository)
        folder = KEPT / "ctranslate2" / repository
        if not folder.exists():
            converter = ctranslate2.converters.TransformersConverter(repository)
            converter.convert(str(folder), quantization="int8")
        kind = ctranslate2.Translator if self.seq2seq else ctranslate2.Generator
        self.runtime = kind(str(folder), compute_type="int8", intra_threads=torch.get_num_threads())

    def logits(self, prefix, rows, answers):
        spell = self.tokenizer.convert_ids_to_tokens
        how = {"max_batch_size": TOKENS_A_BATCH, "batch_type": "tokens", "beam_size": 1}
        how["return_logits_vocab"] = True
        if self.seq2seq:
            results = self.runtime.translate_batch(
                list(map(spell, rows)), max_decoding_length=1, min_decoding_length=0, **how
            )
        else:
            # Of a batch's rows, it reads all past the shortest one's length a token at a time.
            results = [
                result
                for _, alike in groupby(rows, len)
                for result in self.runtime.generate_batch(
                    list(map(spell, alike)),
                    static_prompt=spell(prefix),
                    include_prompt_in_result=False,
                    max_length=1,
                    **how,
                )
            ]
        return torch.tensor(np.array([np.array(one.logits[0][-1])[answers] for one in results]))


PEERS = {"transformers": Transformers, "CTranslate2": CTranslate2}

if __name__ == "__main__":
    name, repository, source, target = sys.argv[1:]
    shares = PEERS[name](repository).shares(*json.loads(Path(source).read_text()))
    Path(target).write_text(json.dumps(shares.tolist()))
