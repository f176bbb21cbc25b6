"""Write Hugging Face's distilgpt2 as a GGUF file, to put a real llama-server in front of the tests.

    python checks/small_model.py small.gguf

The model solves no task. It is given a chat template, and its 1,024 positions are repeated so that
it takes a prompt of 8,192 tokens.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

CONTEXT = 8192
TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant: Well,{% endif %}"
)


def main(target: str) -> None:
    wanted = ["config.json", "tokenizer.json", "model.safetensors"]
    folder = Path(snapshot_download("distilbert/distilgpt2", allow_patterns=wanted))
    config = json.loads((folder / "config.json").read_bytes())
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())["model"]

    writer = gguf.GGUFWriter(target, "gpt2")
    writer.add_context_length(CONTEXT)
    writer.add_block_count(config["n_layer"])
    writer.add_head_count(config["n_head"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges(tokenizer["merges"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(TEMPLATE)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.endswith(".attn.bias"):
            continue  # This is the causal mask, which llama.cpp makes for itself.
        if ".wpe." in name:
            tensor = np.resize(tensor, (CONTEXT, config["n_embd"]))
        elif tensor.ndim == 2:
            # GPT-2 stores its layers' matrices transposed.
            tensor = np.ascontiguousarray(tensor if ".wte." in name else tensor.T, np.float16)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
