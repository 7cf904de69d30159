"""The GPU models of a sweep: those declared, or else those on this machine and in the stored results."""

import re
from collections.abc import Mapping

from kernelsweep.config.models import Gpu
from kernelsweep.config.scalars import Scalar
from kernelsweep.store.work import GpuModel

# Keeps a GPU kernel's cells in the summary, as skipped, where no model is known.
NO_GPU = GpuModel(label=None, pattern="(?!)", arch=None)


def gpu_models(declared: Mapping[str, Gpu], known_archs: Mapping[str, str]) -> list[GpuModel]:
    """`known_archs` maps the name of each GPU that has been seen to its architecture."""
    if not declared:
        return [GpuModel(_label(name), f"^{re.escape(name)}$", arch) for name, arch in sorted(known_archs.items())] or [
            NO_GPU
        ]
    models = []
    for label, gpu in declared.items():
        model = GpuModel(label, gpu.match or re.escape(label), gpu.arch)
        seen = next((arch for name, arch in sorted(known_archs.items()) if model.matches(name)), None)
        models.append(GpuModel(label, model.pattern, gpu.arch or seen, is_declared=True))
    return models


def resources_of(gpu: Gpu, count: int) -> dict[str, Scalar]:
    """What a cluster is asked for. With `gres`, the config has said how many GPUs in its own way."""
    if "gpu" in str(gpu.resources.get("gres", "")):
        return dict(gpu.resources)
    # Slurm counts a job's GPUs over all its nodes.
    return {"gpu": count, **({"nodes": 1} if count > 1 else {}), **gpu.resources}


def _label(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower().removeprefix("nvidia")))
