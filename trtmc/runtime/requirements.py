"""Whether this process can run a bundle. Each cause is found before the engine is read."""

from trtmc._base.members import damaged
from trtmc._bundle.bundle import Bundle
from trtmc._bundle.kernel_files import listed_kernels
from trtmc._bundle.library_fit import warn_of_misfits
from trtmc._cuda import device
from trtmc._plugin.library import check_kernel_name, load_plugin
from trtmc._tensorrt.adapter import describe, installed_backends, load_tensorrt
from trtmc._tensorrt.kernel_scopes import current_scope
from trtmc._tensorrt.plan_contents import UNLESS_TRUSTED, embeds_plugin
from trtmc.byok.shipped import find_shipped, load_if_shipped
from trtmc.errors import BundleError, KernelError


def _is_at_hand(bundle: Bundle, name: str) -> bool:
    plugin = load_plugin()
    callers = [
        engine.id
        for engine in bundle.manifest.engines
        if any(each.kernel == name for each in engine.kernel_layers)
    ]
    try:
        check_kernel_name(name)
    except ValueError as error:
        raise damaged(bundle.path, str(error)) from None
    if plugin.is_loaded(name) or all(plugin.engine_has_kernel(name, id) for id in callers or [""]):
        return True
    load_if_shipped(name)
    return plugin.is_loaded(name)


def _check_kernels(bundle: Bundle, trust_kernels: bool) -> None:
    absent = [name for name in bundle.manifest.kernels if not _is_at_hand(bundle, name)]
    is_in_plan = bool(absent) and embeds_plugin(bundle.engine(0))
    if not absent or (is_in_plan and trust_kernels):
        return
    if is_in_plan or absent[0] in listed_kernels(bundle):
        names = ", ".join(absent)
        raise KernelError(f"{bundle.path} holds the native code of {names}, {UNLESS_TRUSTED}")
    raise KernelError(
        f"{bundle.path} calls a kernel that is not loaded: {', '.join(absent)}; name it with "
        f"--byok-library LIBRARY --byok-function FUNCTION --byok-name {absent[0]}, or call "
        "load_byok_kernel"
    )


def check_bundle(bundle: Bundle, trust_kernels: bool = False) -> None:
    manifest = bundle.manifest
    _check_kernels(bundle, trust_kernels)
    bound = {name: each for name, each in load_plugin().bound.items() if not find_shipped(name)}
    gpu_here = None if device.why_no_gpu() else device.describe_gpu()
    warn_of_misfits(bound | current_scope(), manifest.engines, gpu_here)
    built_with = describe(manifest.backend, manifest.tensorrt_version)
    cure = "install that one, or build the bundle again here"
    if manifest.backend not in installed_backends():
        raise BundleError(f"{bundle.path} needs {built_with}, which is not installed; {cure}")
    tensorrt = load_tensorrt(manifest.backend)
    if manifest.tensorrt_version not in ("", tensorrt.version):  # TensorRT checks a bare plan's
        raise BundleError(f"{bundle.path} needs {built_with}, but this is {tensorrt}; {cure}")
    tensorrt.require_gpu()
    gpu = device.describe_gpu()
    if manifest.gpu is not None and manifest.gpu.capability != gpu.capability:
        raise BundleError(
            f"{bundle.path} was built for {manifest.gpu}, but this is {gpu}; build it again here"
        )
