"""Gives a bundle the weights of another model, with no new build."""

import dataclasses

from trtmc._base.files import PathLike, check_writable
from trtmc._base.members import MANIFEST, ZipMembers, damaged
from trtmc._base.overwrites import operation
from trtmc._base.records import OtherVersionError
from trtmc._build import onnx_refitting
from trtmc._build.builder import write_and_report
from trtmc._build.onnx_refitting import RefitRecord, refit_plan
from trtmc._build.reading import read_model
from trtmc._build.request import BuildRequest
from trtmc._bundle.bundle import TOKENIZER_FILES, WEIGHTS, Bundle, DecoderFacts
from trtmc._onnx.precision.parsed_layers import isolate_fp32_layers
from trtmc._onnx.scalar_ports import make_scalars_vectors
from trtmc._tensorrt.adapter import load_tensorrt
from trtmc._tensorrt.tracked_network import track
from trtmc.errors import BundleError, CheckpointError
from trtmc.runtime.requirements import check_bundle


@operation()
def refit(bundle: PathLike, checkpoint: PathLike, output_path: PathLike) -> None:
    """Writes a bundle with the engines of one, and the weights of another model.

    It builds and times nothing, but it needs the bundle's TensorRT to compare the two models.

    Args:
        bundle: A checkpoint's with external weights, or an ONNX model's that is refittable.
        checkpoint: A model of the same shapes, such as a fine-tune: a checkpoint's folder or its
            name on the Hub, whose tokenizer is taken too, or an `.onnx` file.
        output_path: The bundle to write.

    Raises:
        BundleError: If the bundle is damaged, or was not built to be refitted.
        CheckpointError: If the model is damaged, or differs in more than its weights.
    """
    check_writable(output_path)
    old = Bundle(bundle)
    if not isinstance(old.members, ZipMembers):
        raise BundleError(f"{bundle} is an exported folder; refit its bundle, and export that")
    if onnx_refitting.MEMBER in old.names:
        _refit_onnx(old, checkpoint, output_path)
    elif old.manifest.decoder and old.manifest.weights:
        _refit_checkpoint(old, old.manifest.decoder, checkpoint, output_path)
    else:
        raise BundleError(
            f"{bundle} has its weights fixed in its engines; build a checkpoint with "
            "--external-weights, or an ONNX model with --refittable"
        )


def _refit_onnx(old: Bundle, path: PathLike, output_path: PathLike) -> None:
    manifest = old.manifest
    try:
        record = onnx_refitting.FORMAT.read(RefitRecord, old.member(onnx_refitting.MEMBER))
        settings = record.settings()
    except OtherVersionError as error:
        raise BundleError(f"the {onnx_refitting.MEMBER} of {old.path} {error}") from None
    except (ValueError, IndexError) as error:
        raise damaged(old.path, f"its {onnx_refitting.MEMBER} cannot be read ({error})") from None
    precision = None if manifest.precision == "model" else manifest.precision
    request = BuildRequest(
        path, output_path, "onnx", precision=precision, backend=manifest.backend, **settings
    )
    model = read_model(request)
    tracked = track(next(model.networks).network)
    if request.scalars_as_vectors:
        make_scalars_vectors(tracked)
    isolate_fp32_layers(tracked)
    if (new := RefitRecord.of(request, tracked)).layers != record.layers:
        raise CheckpointError(
            f"{path} differs from the model of {old.path} in more than its weights, as in a size, "
            "a name or what stays in fp32, or another trtmc built that; build it anew"
        )
    check_bundle(old)
    plan = refit_plan(old.engine(0), tracked, record, new)
    members = {manifest.engines[0].file: plan, onnx_refitting.MEMBER: new.text()}
    write_and_report(output_path, manifest, model, members)


def _refit_checkpoint(
    old: Bundle, facts: DecoderFacts, checkpoint: PathLike, output_path: PathLike
) -> None:
    manifest, bundle = old.manifest, old.path
    request = BuildRequest(
        *(checkpoint, output_path, manifest.family),
        precision=manifest.precision,
        backend=manifest.backend,
        max_sequence_length=facts.max_sequence_length,
        max_prefill_length=facts.max_prefill_length,
        min_batch_size=facts.min_batch_size,
        max_batch_size=facts.max_batch_size,
        external_weights=True,
        optimize=manifest.precision == "bf16" and not load_tensorrt(manifest.backend).has_bf16,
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
