"""family_checkpoint.py MODEL_TYPE TOKENIZER FOLDER: a small model with random weights, in bf16.

transformers writes it, with the tokenizer of another model. It needs torch.
"""

import sys
from typing import Any

import torch
import transformers

_SIZES = {"hidden_size": 512, "intermediate_size": 1408, "num_hidden_layers": 2}
_SIZES |= {"num_attention_heads": 8, "num_key_value_heads": 2, "max_position_embeddings": 1024}
_OPTIONS: dict[str, dict[str, Any]] = {
    "mistral": {"sliding_window": 200},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 128},
}


def main(model_type: str, tokenizer_name: str, folder: str) -> None:
    torch.manual_seed(0)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tokenizer_name)
    options = _SIZES | _OPTIONS[model_type] | {"vocab_size": len(tokenizer)}
    config = transformers.AutoConfig.for_model(model_type, **options)
    model = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for name, values in model.named_parameters():  # or every bias would be 0, and every norm 1
        spread = values.shape[-1] ** -0.5 if name.endswith("proj.weight") else 0.1
        values.normal_(float(name.endswith("norm.weight")), spread)
    model.bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
