"""Gives a bundle the weights of another checkpoint, with no new build."""

import dataclasses

from trtmc._base.files import PathLike, check_writable
from trtmc._base.members import MANIFEST, ZipMembers
from trtmc._base.overwrites import operation
from trtmc._build.builder import read_model, write_and_report
from trtmc._build.request import BuildRequest
from trtmc._bundle.bundle import TOKENIZER_FILES, WEIGHTS, Bundle
from trtmc.errors import BundleError, CheckpointError


@operation()
def refit(bundle: PathLike, checkpoint: PathLike, output_path: PathLike) -> None:
    """Writes a bundle with the engines of one, and the weights and the tokenizer of a checkpoint.

    It builds and times nothing, but it needs the bundle's TensorRT to compare the two models.

    Args:
        bundle: One with external weights.
        checkpoint: The folder or the Hub's name of a model of the same shapes, such as a fine-tune.
        output_path: The bundle to write.

    Raises:
        BundleError: If the bundle is damaged, or its weights are in its engines.
        CheckpointError: If the checkpoint is damaged, or differs in more than its weights.
    """
    check_writable(output_path)
    old = Bundle(bundle)
    manifest, facts = old.manifest, old.manifest.decoder
    if not (facts and manifest.weights):
        raise BundleError(
            f"{bundle} has its weights in its engines; build a checkpoint with --external-weights"
        )
    if not isinstance(old.members, ZipMembers):
        raise BundleError(f"{bundle} is an exported folder; refit its bundle, and export that")
    request = BuildRequest(
        *(checkpoint, output_path, manifest.family),
        precision=manifest.precision,
        backend=manifest.backend,
        max_sequence_length=facts.max_sequence_length,
        max_prefill_length=facts.max_prefill_length,
        min_batch_size=facts.min_batch_size,
        max_batch_size=facts.max_batch_size,
        external_weights=True,
    )
    model = read_model(request)
    for _ in model.networks:  # making them finds the weights
        pass
    if model.weight_facts() != manifest.weights:
        raise CheckpointError(
            f"{checkpoint} differs from the model of {bundle} in more than its weights, as in a "
            "size, a tied head or its rotary positions, or another trtmc built that; build it anew"
        )
    renewed = (MANIFEST, WEIGHTS, *TOKENIZER_FILES)
    kept = {name: old.member(name) for name in old.names if name not in renewed}
    write_and_report(output_path, dataclasses.replace(manifest, decoder=model.decoder), model, kept)
