"""Writes SmolLM2 or SmolLM3 as a GGUF file, for llama.cpp and Ollama."""

import json

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer


def write_gguf(repository, path):
    model = AutoModelForCausalLM.from_pretrained(repository, dtype="auto")
    tokenizer, config = AutoTokenizer.from_pretrained(repository), model.config
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    file = gguf.GGUFWriter(path, config.model_type, use_temp_file=True)
    file.add_block_count(config.num_hidden_layers)
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(heads["q_proj"])
    file.add_head_count_kv(heads["k_proj"])
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])
    file.add_file_type(gguf.LlamaFileType.MOSTLY_F16)

    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    kinds, special = gguf.TokenType, tokenizer.added_tokens_decoder
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre({"llama": "smollm", "smollm3": "smaug-bpe"}[config.model_type])
    file.add_token_list(tokens)
    file.add_token_types(
        [kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(tokens))]
    )
    file.add_token_merges([" ".join(pair) for pair in merges])
    file.add_bos_token_id(config.bos_token_id)
    file.add_eos_token_id(tokenizer.eos_token_id)
    file.add_add_bos_token(False)
    file.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().float().numpy()
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, where transformers rotates the two halves.
            halves = weight.reshape(count, 2, -1, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        own_name = names.get_name(name, try_suffixes=[".weight"])
        file.add_tensor(own_name, weight.astype("float16") if weight.ndim > 1 else weight)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return path
