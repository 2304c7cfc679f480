"""Runs the compilers of Python kernels in processes of their own, several architectures at once."""

import importlib.util
import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from trtmc._base.overwrites import note_input
from trtmc._base.temporary import run_child, temporary_folder
from trtmc._base.workers import worker_command, worker_environment
from trtmc._signature.search import Search
from trtmc.compile.cache import DEPENDENCIES, VARIABLE, Files, cached, digests_of
from trtmc.compile.cuda_wheels import cuda_major, find_in_wheels
from trtmc.compile.options import Architecture, default_architectures
from trtmc.compile.script_reads import ScriptReads
from trtmc.compile.toolchain import installed_versions, report
from trtmc.errors import CompileError, TrtmcError

SEARCH = "search.json"  # a worker writes the record of the one that it compiled for, or null
_SERVED = "served"  # a worker writes there how many of its architectures it has compiled for
_OLDEST = 80

Script = Path | str  # a file, or the name of a module that can be imported


def chosen_search(declared: Search | None, given: Any) -> Search | None:
    """Returns the caller's search, whose record is `given`, or else that of the decorator."""
    return Search.from_record(given) if given else declared


def compiled_search(files: Files) -> Search | None:
    record = json.loads(files[SEARCH])
    return Search.from_record(record) if record else None


def targets_for(script: Script, architectures: Sequence[Architecture]) -> list[Architecture]:
    """Returns the architectures to compile a script for.

    Neither CuTe DSL nor Triton compiles for older GPUs. A list may have those for nvcc.
    """
    targets = [
        each
        for each in architectures or default_architectures(cuda_major())
        if each.capability >= _OLDEST
    ]
    if not targets:
        raise CompileError(f"{script} needs architecture {_OLDEST} or newer; name one")
    return targets


def _triton_defaults() -> dict[str, str]:
    """For Blackwell, Triton's own ptxas makes code that needs a driver for CUDA 13."""
    ptxas = find_in_wheels("bin/ptxas") if cuda_major() == 12 else None
    names = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH") if ptxas else ()
    return {"TRITON_DEFAULT_FP_FUSION": "1"} | dict.fromkeys(names, str(ptxas))


def _run_worker(
    worker: str, script: Script, request: Any, targets: Sequence[Architecture]
) -> Files:
    with temporary_folder() as scratch:
        folder = Path(scratch, "results")
        folder.mkdir()
        order = {"script": str(script), "request": request, "targets": list(map(str, targets))}
        order["is_file"] = isinstance(script, Path)
        environment = {
            "PYTHONHASHSEED": "0",
            "TRITON_CACHE_DIR": f"{scratch}/triton",
            # Line info holds the script's absolute path.
            "TRITON_DISABLE_LINE_INFO": "0" if request.get("line_info") else "1",
        }
        status, printed = run_child(
            worker_command(f"trtmc.compile.{worker}", folder),
            json.dumps(order),
            env=_triton_defaults() | worker_environment() | environment,
        )
        finished = status == 0 and (folder / DEPENDENCIES).exists()
        log = printed or ("" if finished else f"it ended with {status}")
        report(finished, log, f"{script} cannot be compiled")
        return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def _run_workers(
    worker: str, script: Script, request: Any, targets: Sequence[Architecture]
) -> list[Files]:
    results = []
    while targets:
        results.append(_run_worker(worker, script, request, targets))
        targets = targets[int(results[-1].pop(_SERVED)) :]
    return results


def compile_script(
    worker: str,
    script: Script,
    request: Any,
    targets: Sequence[Architecture],
    threads: int,
    use_cache: bool,
) -> Files:
    """Returns the files that the worker writes for each architecture."""

    def make() -> Files:
        from concurrent.futures import ThreadPoolExecutor

        groups = [targets[start::threads] for start in range(min(threads, len(targets)))]
        with ThreadPoolExecutor(len(groups)) as pool:
            own = pool.map(lambda each: _run_workers(worker, script, request, each), groups)
            results = [files for each in own for files in each]
        used = {k: v for each in results for k, v in json.loads(each[DEPENDENCIES]).items()}
        used |= digests_of(name for name in list(used) if name.startswith(VARIABLE))  # as set here
        files = {name: data for each in results for name, data in each.items()}
        return dict(sorted((files | {DEPENDENCIES: json.dumps(used).encode()}).items()))

    def key() -> object:
        settings = sorted(
            each for each in os.environ.items() if each[0].startswith(("TRITON_", "CUTE_"))
        )
        # The script may read a file by a relative path.
        return (
            worker,
            os.getcwd(),
            digests_of([script]) if isinstance(script, Path) else (script, sys.path),
            request,
            targets,
            settings,
            installed_versions(),
        )

    files = cached(key, make, use_cache)
    for name in json.loads(files[DEPENDENCIES]):
        if not name.startswith(VARIABLE):
            note_input(name, "script's own file")
    return files


def _import_script(script: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"trtmc_script_{script.stem}", script)
    if spec is None or spec.loader is None:
        raise CompileError("it is no Python script; name a .py file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(script.parent))
    spec.loader.exec_module(module)
    return module


def serve(
    compile_for: Callable[[ModuleType, Any, str, Path], None],
    assume_gpu: Callable[[int], Any] | None = None,
) -> None:
    """Runs a worker. It has imported its compiler, so what is imported now is the user's.

    A script that asks about the assumed GPU as it is imported serves that architecture alone.
    """
    order, folder = json.load(sys.stdin), Path(sys.argv[1])
    sys.argv, targets = [order["script"]], order["targets"]
    gpu = assume_gpu(int(targets[0])) if assume_gpu else None
    reads = ScriptReads(scratch=folder.parent)
    try:
        if order["is_file"]:
            module = _import_script(Path(order["script"]))
        else:
            module = importlib.import_module(order["script"])
        targets = targets[:1] if gpu and gpu.was_asked else targets
        for target in targets:
            if gpu:
                gpu.capability = int(target)
            compile_for(module, order["request"], target, folder)
    except TrtmcError as error:
        sys.exit(str(error))
    except Exception as error:
        own = {order["script"], *reads.modules()}
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if each.filename in own
        ]
        lines = traceback.format_list(frames) + traceback.format_exception_only(error)
        sys.exit("".join(lines))
    (folder / _SERVED).write_text(str(len(targets)))
    (folder / DEPENDENCIES).write_text(json.dumps(digests_of(reads.names())))
