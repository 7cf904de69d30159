"""The run that lets a program compile and tune its kernels before it is measured, and the folder that keeps them."""

from dataclasses import replace

from kernelsweep.config import marks
from kernelsweep.config.models import Check, RunSettings
from kernelsweep.plan.matrix import Cell
from kernelsweep.plan.placeholders import Placeholders
from kernelsweep.store.work import Build, Files, Run
from kernelsweep.tools.digests import digest_value


def priming_command(settings: RunSettings, command: tuple[str, ...], fill: Placeholders) -> tuple[str, ...]:
    """Empty for none. A plain check needs none, but under the sanitizer a program would tune itself to that."""
    if not settings.prime or (isinstance(settings, Check) and not settings.sanitizer):
        return ()
    return fill.command(settings.prime, "prime") if isinstance(settings.prime, str) else command


def priming_run(run: Run, command: tuple[str, ...]) -> Run:
    """Its key leaves the stage out, so that stages which start the program alike share it."""
    text = "".join([*run.prefix, *command, *run.env.values()])
    params = run.params if marks.CELLS in text else None
    data = run.data and run.data.identity
    started = [run.prefix, command, run.env, run.cwd, run.files.digest, run.build and run.build.key, run.cache]
    return replace(
        run,
        key=digest_value([started, params, data, run.gpu and run.gpu.pattern, run.gpu_count]),
        command=command,
        patterns=run.patterns._replace(require=()),
        options={},
        params=params,
        process=None if params is None else run.process,
    )


def cache_of(cell: Cell, fill: Placeholders, files: Files, build: Build | None) -> str:
    """The same for every stage and size of one kernel and flags entry, so that all use the same tuning."""
    env = fill.env(cell.settings.common.env, "env")
    return digest_value([files.digest, build and build.key, env, fill.values["flags"]])
