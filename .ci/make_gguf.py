"""Downloads a SmolLM2 model and writes it as an 8-bit GGUF file, without PyTorch."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def tensors(file: str) -> Iterator[tuple[str, np.ndarray]]:
    """A safetensors file is a length, a JSON table of that length, and the data: here bfloat16."""
    data = np.memmap(file, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8], "little")
    for name, place in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            first, last = place["data_offsets"]
            halves = np.frombuffer(data[start + first : start + last], "<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(place["shape"])


def convert(model: str, target: Path, layers: int | None) -> None:
    def load(name: str) -> dict:
        return json.loads(Path(hf_hub_download(model, name)).read_bytes())

    config, tokenizer = load("config.json"), load("tokenizer.json")
    layers, heads = layers or config["num_hidden_layers"], config["num_attention_heads"]
    draft = target.with_suffix(".draft")
    writer = gguf.GGUFWriter(draft, "llama")
    special, words = {token["content"] for token in tokenizer["added_tokens"]}, tokenizer["model"]["vocab"]
    words = sorted(words, key=words.get)
    for add, value in {
        writer.add_file_type: gguf.LlamaFileType.MOSTLY_Q8_0,
        writer.add_block_count: layers,
        writer.add_context_length: config["max_position_embeddings"],
        writer.add_embedding_length: config["hidden_size"],
        writer.add_feed_forward_length: config["intermediate_size"],
        writer.add_head_count: heads,
        writer.add_head_count_kv: config["num_key_value_heads"],
        writer.add_layer_norm_rms_eps: config["rms_norm_eps"],
        writer.add_rope_freq_base: float(config["rope_theta"]),
        writer.add_rope_dimension_count: config["hidden_size"] // heads,
        writer.add_tokenizer_model: "gpt2",
        writer.add_tokenizer_pre: "smollm",
        writer.add_token_list: words,
        writer.add_token_types: [
            gguf.TokenType.CONTROL if word in special else gguf.TokenType.NORMAL for word in words
        ],
        writer.add_token_merges: [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]],
        writer.add_bos_token_id: config["bos_token_id"],
        writer.add_eos_token_id: config["eos_token_id"],
        writer.add_add_bos_token: False,
        writer.add_chat_template: load("tokenizer_config.json")["chat_template"],
    }.items():
        add(value)
    names, eight_bit = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers), gguf.GGMLQuantizationType.Q8_0
    for name, values in tensors(hf_hub_download(model, "model.safetensors")):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Hugging Face keeps the two halves of each rotary pair apart; GGUF has them side by side.
            halves = values.reshape(-1, 2, config["hidden_size"] // heads // 2, values.shape[1])
            values = halves.transpose(0, 2, 1, 3).reshape(values.shape)
        if known := names.get_name(name, try_suffixes=(".weight",)):
            quantized = values.ndim > 1
            writer.add_tensor(
                known,
                gguf.quantize(values, eight_bit) if quantized else values,
                raw_dtype=eight_bit if quantized else None,
            )
    for write in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        write()
    draft.replace(target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("target", type=Path)
    parser.add_argument("--layers", type=int)
    convert(**vars(parser.parse_args()))
