"""export_models.py NAME BATCH MODEL.onnx: also writes inputs and torch's output as MODEL.npz.

The weights are random, since speed does not depend on them. It needs torch and transformers.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

TOKENS = 128
# transformers' default configs are those of BERT-base, ViT-base and ResNet-50.
CONFIGS = {"bert": "BertConfig", "vit": "ViTConfig", "resnet": "ResNetConfig"}


class HiddenStates(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Any) -> Any:
        return self.model(*inputs).last_hidden_state


def model_and_inputs(name: str, batch: int) -> tuple[Any, dict[str, Any]]:
    """Returns the same at each call."""
    torch.manual_seed(0)
    model = HiddenStates(transformers.AutoModel.from_config(getattr(transformers, CONFIGS[name])()))
    inputs = {"pixel_values": torch.randn(batch, 3, 224, 224)}
    if name == "bert":
        lengths = torch.linspace(TOKENS / 2, TOKENS, batch)[:, None]
        inputs = {"input_ids": torch.randint(30000, (batch, TOKENS))}
        inputs["attention_mask"] = (torch.arange(TOKENS) < lengths).long()
    with torch.no_grad():
        for _ in range(20 * (name == "resnet")):  # its batch norms learn the activations' scale
            model.train()(inputs["pixel_values"][:2, :, :112, :112])
    return model.eval(), inputs


def main(name: str, batch: str, path: str) -> None:
    model, inputs = model_and_inputs(name, int(batch))
    with torch.no_grad():
        expected = model(*inputs.values())
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["y"],
            opset_version=17,  # the newest that TensorRT 8.6 reads
            dynamo=False,
        )
    np.savez(Path(path).with_suffix(".npz"), y=expected, **inputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
