"""Whether this process can run a bundle. Each cause is found before the engine is read."""

from trtmc import device
from trtmc.bundle import Bundle
from trtmc.errors import BundleError, KernelError
from trtmc.plugin import load_plugin
from trtmc.shipped import load_if_shipped
from trtmc.tensorrt_adapter import describe, installed_backends, load_tensorrt


def check_bundle(bundle: Bundle) -> None:
    manifest = bundle.manifest
    for name in manifest.kernels:
        load_if_shipped(name)
    if absent := [name for name in manifest.kernels if not load_plugin().is_loaded(name)]:
        raise KernelError(
            f"{bundle.path} calls a kernel that is not loaded: {', '.join(absent)}; name it with "
            f"--byok-library LIBRARY --byok-function FUNCTION --byok-name {absent[0]}, or call "
            "load_byok_kernel"
        )
    built_with = describe(manifest.backend, manifest.tensorrt_version)
    cure = "install that one, or build the bundle again here"
    if manifest.backend not in installed_backends():
        raise BundleError(f"{bundle.path} needs {built_with}, which is not installed; {cure}")
    tensorrt = load_tensorrt(manifest.backend)
    if tensorrt.version != manifest.tensorrt_version:
        raise BundleError(f"{bundle.path} needs {built_with}, but this is {tensorrt}; {cure}")
    tensorrt.require_gpu()
    gpu = device.describe_gpu()
    if manifest.gpu is not None and manifest.gpu.capability != gpu.capability:
        raise BundleError(
            f"{bundle.path} was built for {manifest.gpu}, but this is {gpu}; build it again here"
        )
