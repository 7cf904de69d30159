"""The run that lets a program compile and tune its kernels before it is measured."""

from dataclasses import replace

from kernelsweep.config import marks
from kernelsweep.config.models import Check, RunSettings
from kernelsweep.plan.placeholders import Placeholders
from kernelsweep.store.work import Run
from kernelsweep.tools.digests import digest_value


def priming_command(settings: RunSettings, command: tuple[str, ...], fill: Placeholders) -> tuple[str, ...]:
    """Empty for none. A plain check needs none, but under the sanitizer a program would tune itself to that."""
    if not settings.prime or (isinstance(settings, Check) and not settings.sanitizer):
        return ()
    return fill.command(settings.prime, "prime") if isinstance(settings.prime, str) else command


def priming_run(run: Run, command: tuple[str, ...]) -> Run:
    """Its key leaves the stage out, so that stages which start the program alike share it."""
    text = "".join([*run.prefix, *command, *run.env.values(), run.cwd])
    params = run.params if marks.CELLS in text else None
    data = run.data.identity if run.data and (marks.DATASET in text or marks.CELLS in text) else None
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
