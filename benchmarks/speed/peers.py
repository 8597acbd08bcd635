"""The fastest ways to label without Unstick that we know. Each reads the answers' first tokens.

As a script, it labels a file: python peers.py PEER REPOSITORY PROMPTS.json OUTPUT.json
Each peer imports only its own library.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import try_to_load_from_cache
from measuring import KEPT
from tokenizers import Tokenizer

THREADS = os.cpu_count()


class Peer:
    """Each `tokens_a_batch` was the fastest of the sizes from 128 to 1,024 on 2 cores."""

    def __init__(self, repository):
        self.tokenizer = Tokenizer.from_file(try_to_load_from_cache(repository, "tokenizer.json"))
        self.seq2seq, self.prefix = "t5" in repository, []

    def tokens(self, prompts):
        encoded = self.tokenizer.encode_batch(prompts, add_special_tokens=self.seq2seq)
        return [one.ids for one in encoded]

    def shares(self, tokens, answers):
        """A row for each prompt but the first, which only shows where the prefix ends."""
        prefix = [] if self.seq2seq else os.path.commonprefix(tokens)  # noqa: RUF071
        tokens = tokens[1:]
        if prefix != self.prefix:
            self.cache_prefix(prefix)
            self.prefix = prefix
        order = np.argsort([len(row) for row in tokens], kind="stable")
        batches = self.batches([tokens[at][len(self.prefix) :] for at in order])
        logits = np.concatenate([self.logits(rows, answers) for rows in batches])
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))[np.argsort(order)]
        return odds / odds.sum(axis=1, keepdims=True)

    def batches(self, rows):
        batch = []
        for row in rows:
            if batch and sum(map(len, batch)) + len(row) > self.tokens_a_batch:
                yield batch
                batch = []
            batch.append(row)
        yield batch


class Transformers(Peer):
    """T5 runs in batches sorted by length, and the others packed behind a cached prefix."""

    def __init__(self, repository):
        import torch
        import transformers

        super().__init__(repository)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.set_grad_enabled(False)
        # As in Unstick, this keeps glibc from faulting each batch's memory in again.
        torch.empty(31 * 2**20, dtype=torch.uint8)
        auto = transformers.AutoModelForSeq2SeqLM if self.seq2seq else transformers.AutoModel
        # Emulated, bf16 is slower than fp32.
        dtype = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
        self.network = auto.from_pretrained(repository, dtype=dtype)
        self.torch, self.tokens_a_batch = torch, 768 if self.seq2seq else 256

    def cache_prefix(self, prefix):
        self.cache = self.network(self.torch.tensor([prefix]), use_cache=True).cache

    def logits(self, rows, answers):
        return (self._padded if self.seq2seq else self._packed)(rows, answers).float().numpy()

    def _padded(self, rows, answers):
        torch = self.torch
        tokens = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True)
        first = torch.zeros(len(rows), 1, dtype=torch.long)
        output = self.network(tokens, tokens > 0, decoder_input_ids=first, use_cache=False)
        return output.logits[:, 0, answers]

    def _packed(self, rows, answers):
        torch, shared = self.torch, len(self.prefix)
        lengths = torch.tensor(list(map(len, rows)))
        owner = torch.arange(len(rows)).repeat_interleave(lengths)
        sees = torch.nn.functional.pad((owner[:, None] == owner).tril(), (shared, 0), value=True)
        states = self.network(
            torch.tensor([[token for row in rows for token in row]]),
            attention_mask=sees[None, None],
            position_ids=sees.sum(dim=1)[None] - 1,
            cache=self.cache,
        ).last_hidden_state[0, lengths.cumsum(0) - 1]
        self.cache.crop(-len(owner))
        # In these models the output layer is the embedding table.
        return states.float() @ self.network.embed_tokens.weight[answers].float().T


class LlamaCpp(Peer):
    """Q8_0, compiled for this processor without BLAS. Each item is a fork of the cached prefix."""

    tokens_a_batch = 256

    def __init__(self, repository):
        import llama_cpp as llama

        super().__init__(repository)
        self.llama, self._quiet = llama, llama.llama_log_callback(lambda *_: None)
        llama.llama_log_set(self._quiet, None)
        llama.llama_backend_init()
        path = KEPT / "gguf" / f"{Path(repository).name}.gguf"
        if not path.exists():
            self._convert(repository, path)
        model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
        options = llama.llama_context_default_params()
        options.n_ctx = options.n_batch = 4096
        options.n_seq_max, options.kv_unified = 256, True
        options.n_threads = options.n_threads_batch = THREADS
        options.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_ENABLED
        self.context = llama.llama_init_from_model(model, options)
        self.memory = llama.llama_get_memory(self.context)
        self.batch = llama.llama_batch_init(options.n_batch, 0, 1)

    def cache_prefix(self, prefix):
        self.llama.llama_memory_clear(self.memory, True)
        self._decode({0: prefix}, 0)

    def logits(self, rows, answers):
        llama, sequences = self.llama, dict(enumerate(rows, 1))
        for number in sequences:
            llama.llama_memory_seq_cp(self.memory, 0, number, -1, -1)
        ends = self._decode(sequences, len(self.prefix))
        every = [llama.llama_get_logits_ith(self.context, end) for end in ends]
        for number in sequences:
            llama.llama_memory_seq_rm(self.memory, number, -1, -1)
        return np.array([[own[answer] for answer in answers] for own in every])

    def _decode(self, sequences, start):
        batch, at, ends = self.batch, 0, []
        for number, tokens in sequences.items():
            for position, token in enumerate(tokens, start):
                batch.token[at], batch.pos[at], batch.logits[at] = token, position, False
                batch.n_seq_id[at], batch.seq_id[at][0] = 1, number
                at += 1
            batch.logits[at - 1] = True
            ends.append(at - 1)
        batch.n_tokens = at
        if failure := self.llama.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode gave {failure}.")
        return ends

    def _convert(self, repository, path):
        sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "support"))
        from gguf_file import write_gguf

        path.parent.mkdir(parents=True, exist_ok=True)
        whole = write_gguf(repository, path.with_suffix(".f16"))
        options = self.llama.llama_model_quantize_default_params()
        options.ftype = self.llama.LLAMA_FTYPE_MOSTLY_Q8_0
        self.llama.llama_model_quantize(bytes(whole), bytes(path), ctypes.byref(options))
        whole.unlink()


class CTranslate2(Peer):
    """int8 and one decoding step, for T5."""

    tokens_a_batch = 768

    def __init__(self, repository):
        import ctranslate2

        super().__init__(repository)
        folder = KEPT / "ctranslate2" / repository
        if not folder.exists():
            converter = ctranslate2.converters.TransformersConverter(repository)
            converter.convert(str(folder), quantization="int8")
        self.runtime = ctranslate2.Translator(
            str(folder), compute_type="int8", intra_threads=THREADS
        )

    def logits(self, rows, answers):
        spelled = [list(map(self.tokenizer.id_to_token, row)) for row in rows]
        steps = {"max_decoding_length": 1, "min_decoding_length": 0, "beam_size": 1}
        results = self.runtime.translate_batch(spelled, return_logits_vocab=True, **steps)
        return np.array([np.array(one.logits[0][-1])[answers] for one in results])


PEERS = {"transformers": Transformers, "llama.cpp": LlamaCpp, "CTranslate2": CTranslate2}

if __name__ == "__main__":
    name, repository, source, target = sys.argv[1:]
    peer, (prompts, answers) = PEERS[name](repository), json.loads(Path(source).read_text())
    Path(target).write_text(json.dumps(peer.shares(peer.tokens(prompts), answers).tolist()))
