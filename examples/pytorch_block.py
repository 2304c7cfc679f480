"""A transformer block in PyTorch whose LayerNorm is a kernel, in eager mode and in an engine.

./bazelw run //examples:pytorch_block -- --output block.bundle
"""

from pathlib import Path
from typing import Any

import torch
from absl import app, flags

import trtmc
from trtmc.runtime import Engine, why_no_gpu

_OUTPUT = flags.DEFINE_string("output", "block.bundle", "The bundle to write.")

LIBRARY = Path(__file__).parents[1] / "kernels/layer_norm/layer_norm.so"
WIDTH, HEADS = 64, 4
DYNAMIC = {"x": {0: torch.export.Dim("batch", max=8), 1: torch.export.Dim("tokens", max=128)}}

layer_norm = trtmc.torch.operator(trtmc.load_kernel(LIBRARY), "example::layer_norm")


@layer_norm.register_kernel("cpu")
def _on_the_cpu(x: Any, weight: Any, bias: Any, eps: float = 1e-5) -> Any:
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, eps)


class Norm(torch.nn.LayerNorm):
    def forward(self, x: Any) -> Any:
        return layer_norm(x, self.weight, self.bias, eps=self.eps)


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        linear = torch.nn.Linear
        self.norm_1, self.norm_2 = Norm(WIDTH), Norm(WIDTH, eps=1e-2)
        self.qkv, self.out = linear(WIDTH, 3 * WIDTH), linear(WIDTH, WIDTH)
        self.up, self.down = linear(WIDTH, 4 * WIDTH), linear(4 * WIDTH, WIDTH)
        for parameter in (*self.norm_1.parameters(), *self.norm_2.parameters()):
            torch.nn.init.normal_(parameter)

    def forward(self, x: Any) -> Any:
        batch, tokens, _ = x.shape
        parts = self.qkv(self.norm_1(x)).split(WIDTH, -1)
        q, k, v = (
            each.reshape(batch, tokens, HEADS, WIDTH // HEADS).transpose(1, 2) for each in parts
        )
        mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v)
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, tokens, WIDTH))
        return x + self.down(torch.nn.functional.gelu(self.up(self.norm_2(x))))


def main(_: list[str]) -> int:
    block, example = Block().eval(), torch.randn(2, 16, WIDTH)
    trtmc.torch.build(block, (example,), _OUTPUT.value, dynamic_shapes=DYNAMIC, embed_kernels=True)
    if cause := why_no_gpu():
        print(f"Executing the engine needs a GPU, and {cause}. Stopping here.")
        return 0
    engine, worst = Engine.load(_OUTPUT.value, trust_kernels=True), 0.0
    for shape in ((1, 1), (3, 37), (8, 128)):
        x = torch.randn(*shape, WIDTH)
        error = abs(engine.run({"x": x.numpy()})["output"] - block(x).detach().numpy()).max()
        print(f"At {shape}, the engine is within {error:.1e} of eager PyTorch")
        worst = max(error, worst)
    return 0 if worst < 1e-4 else 1


if __name__ == "__main__":
    app.run(main)
