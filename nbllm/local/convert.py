"""The starter's weights, as its publisher ships them, made into an 8-bit GGUF file.

One tensor is in memory at a time, so that this fits a small container.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import gguf
import numpy as np
from numpy.typing import NDArray

WEIGHTS = "model.safetensors"
NEEDED_FILES = ["config.json", "tokenizer.json", WEIGHTS]
TensorType = gguf.GGMLQuantizationType


def convert(folder: Path, target: Path, reach: Callable[[int], None]) -> None:
    """Write the SmolLM2 model in `folder` to `target`, telling `reach` the bytes read so far."""
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    _describe_network(writer, config)
    _describe_tokenizer(writer, json.loads((folder / "tokenizer.json").read_bytes()), config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with (folder / WEIGHTS).open("rb") as weights:
        tensors = _read_index(weights)
        for name, shape in tensors.items():
            kind = _stored_type(shape)
            size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
            new_name = names[name.removesuffix(".weight")] + ".weight"
            writer.add_tensor_info(new_name, shape, np.dtype(np.float32), size, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, shape in tensors.items():
            raw = np.fromfile(weights, np.uint8, 2 * math.prod(shape))
            values = gguf.dequantize(raw.reshape(*shape[:-1], -1), TensorType.BF16)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                values = _interleave_halves(values, _head_size(config))
            writer.write_tensor_data(gguf.quantize(values, _stored_type(shape)))
            reach(weights.tell())
    writer.close()


def _read_index(weights: BinaryIO) -> dict[str, list[int]]:
    """Each tensor's shape, in the order in which their bytes follow, with no gaps."""
    index = json.loads(weights.read(int.from_bytes(weights.read(8), "little")))
    index.pop("__metadata__", None)
    in_order = sorted(index, key=lambda name: index[name]["data_offsets"])
    return {name: index[name]["shape"] for name in in_order}


def _stored_type(shape: list[int]) -> TensorType:
    return TensorType.Q8_0 if len(shape) > 1 else TensorType.F32


def _head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def _interleave_halves(rows: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Transformers rotates a head's row with one in its other half; llama.cpp with the next."""
    order = np.arange(len(rows)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1)
    return rows[order.ravel()]


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]
) -> None:
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
