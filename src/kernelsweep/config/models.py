"""The config's keys, types and defaults as pydantic models, and a fingerprint of a config.

The JSON schema is generated from these models, and their docstrings are its descriptions.
"""

import hashlib
import json
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.config.figure_and_table_models import Presentation
from kernelsweep.config.placeholder_syntax import names_in_command
from kernelsweep.config.row_conditions import row_filter
from kernelsweep.config.validation import (
    AnyScalar,
    AnyValue,
    Backward,
    Command,
    Environment,
    Expression,
    FunctionName,
    Metrics,
    Model,
    Modules,
    OneOrMore,
    PackageName,
    PlaceholderName,
    Regex,
    Seconds,
    SwitchOrCommand,
    Template,
    Text,
    UnknownKey,
    Words,
    listed,
    scalar,
)
from kernelsweep.model.measure_registry import LATENCY, TIME
from kernelsweep.model.stage_registry import STAGES
from kernelsweep.model.timer_registry import TIMERS
from kernelsweep.readers.printed_numbers import scale_of

if TYPE_CHECKING:
    StageName = str
    TimerName = str
else:
    StageName, TimerName = Literal[*STAGES], Literal[*TIMERS]

_FINGERPRINTED_SECTIONS = ("kernels", "datasets", "flags", "gpus", "experiments")


class Region(Model):
    """The part of a program's GPU work that is measured, and how many calls it holds."""

    nvtx: Text | None = None
    kernel: Regex | None = None
    profiler: bool = False
    skip: int = Field(default=0, ge=0)
    calls: int = Field(default=1, ge=1)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.nvtx, self.kernel, self.profiler))) > 1:
            raise ValueError("give only one of nvtx, kernel and profiler.")
        return self


class RunSettings(Model):
    """How a program is run: the settings that any stage's block may have."""

    run: Command | None = None
    prefix: Command | None = None
    vars: dict[str, AnyValue] = {}
    env: Environment = {}
    cwd: Template | None = None
    timeout: Seconds = 300
    retries: int = Field(default=0, ge=0)
    exit_codes: OneOrMore[Annotated[int, Field(ge=0, le=255, strict=True)]] = Field(default=[0], min_length=1)
    require: OneOrMore[Regex] = []
    forbid: OneOrMore[Regex] = []
    unsupported: OneOrMore[Regex] = []
    region: Region = Region()
    ignore_kernels: OneOrMore[Regex] = []
    batch: bool = False
    gpu_count: int = Field(default=1, ge=1)
    processes: int = Field(default=1, ge=1)
    prime: SwitchOrCommand = False
    packages: OneOrMore[PackageName] = []
    preload: Modules | None = None


class Check(RunSettings):
    """The settings of the check stage, which tests that a program's output is correct."""

    exit_code: bool = False
    sanitizer: Literal["memcheck", "racecheck", "initcheck", "synccheck"] | None = None
    shared: bool = False
    rtol: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    atol: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class CsvColumns(Model):
    """The columns of a program's CSV output that hold the time, its unit and the case's name."""

    value: Text | None = None
    unit: Text | None = None
    case: OneOrMore[Text] | None = None


class Timing(RunSettings):
    """The settings of the timing stage: the timer, and how to read a time that the program prints."""

    timer: TimerName | None = None
    pattern: Regex | None = None
    format: Literal["gbench", "nvbench", "test-backend-ops", "csv"] | None = None
    file: Template | None = None
    columns: CsvColumns = CsvColumns()
    rows: Expression | None = None
    unit: Text | None = None
    cases: int | None = Field(default=None, ge=1)
    repeats: int = Field(default=5, ge=1)

    @field_validator("pattern")
    @classmethod
    def _has_value_group(cls, pattern: str | None) -> str | None:
        if pattern is not None and "value" not in re.compile(pattern).groupindex:
            raise ValueError("needs a group named value, such as (?P<value>[0-9.]+).")
        return pattern

    @field_validator("rows")
    @classmethod
    def _compiles(cls, rows: str | None) -> str | None:
        return rows if rows is None else row_filter(rows).condition

    @field_validator("unit")
    @classmethod
    def _is_time_unit(cls, unit: str | None) -> str | None:
        if unit is not None and not scale_of(unit):
            raise ValueError(f"'{unit}' is not a unit of time. Use ns, us, ms or s.")
        return unit


class Profile(RunSettings):
    """The settings of the profile stage, which reads hardware counters with Nsight Compute (ncu)."""

    metrics: OneOrMore[Metrics] = [*ncu_metrics.DEFAULTS]
    roofline: bool | None = None
    why: bool | None = None
    sample: bool = True
    set: Text | None = None
    sections: OneOrMore[Text] = []
    launch_skip: int = Field(default=0, ge=0)
    launch_count: int | None = Field(default=None, ge=1)
    cache_control: Literal["all", "none"] = "all"
    clock_control: Literal["none", "base"] = "none"
    replay: Literal["kernel", "application"] | None = None
    children: bool = True
    keep_report: bool = False
    import_sources: bool = False
    ncu: Template | None = None
    extra_args: Command | None = None


class Trace(RunSettings):
    """The settings of the trace stage, which records GPU activity with CUPTI."""

    format: Literal["cupti-log"] | None = None
    file: Template | None = None
    categories: dict[Text, Regex] = {}


class Settings(RunSettings):
    """How a kernel is built and run, as written under `defaults`, a kernel, a flags entry or an axis value."""

    device: Literal["cuda", "cpu"] = "cuda"
    sources: OneOrMore[Template] = []
    build: OneOrMore[Command] = []
    build_env: Environment = {}
    build_timeout: Seconds = 1800
    needs_headers: OneOrMore[Text] = []
    check: Check = Check()
    timing: Timing = Timing()
    profile: Profile = Profile()
    trace: Trace = Trace()
    call: FunctionName | None = None
    inputs: FunctionName | None = None
    reference: FunctionName | None = None
    init: FunctionName | None = None
    mutates: OneOrMore[Annotated[int, Field(ge=0, strict=True)]] = []
    backward: Backward = False
    python: Template = "python3"

    @model_validator(mode="after")
    def _call_or_run(self) -> Self:
        if self.call and self.run:
            raise UnknownKey("call", "give only one of call and run.")
        return self


class Flags(Settings):
    """One entry of `flags`: the arguments that fill in {flags}, and any settings that go with them."""

    args: Words = ""


class Gpu(Model):
    """One entry of `gpus`: a GPU model, and the resources to request for it on a cluster."""

    match: Regex | None = None
    arch: Text | None = None
    resources: dict[str, AnyScalar] = {}


class Suite(Model):
    """One entry of `datasets`: the files that match a pattern, or named items."""

    files: Text | None = None
    items: dict[str, dict[str, AnyScalar]] | None = Field(default=None, min_length=1)
    generate: Command | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.files is None) == (self.items is None):
            raise ValueError("give either files or items.")
        if self.generate and self.items is None:
            raise ValueError("generate needs items, one for each file that it makes.")
        return self


class Compare(Model):
    """An experiment's baselines, and the statistical settings for comparing cells with them."""

    baseline: OneOrMore[Annotated[dict[str, AnyScalar], Field(min_length=1)]] = Field(min_length=1)
    margin: float = Field(default=TIME.default_margin, ge=0, lt=1)
    latency_margin: float | None = Field(default=LATENCY.default_margin, ge=0, lt=1)
    alpha: float = Field(default=0.01, gt=0, lt=1)
    max_blocks: int = Field(default=40, ge=1)
    gate: bool = False


class AxisValue(Model):
    """One value of a matrix axis, with any settings that go with it."""

    value: AnyScalar
    settings: Settings | None = None


def _axis_values(written: Any) -> list[dict[str, Any]]:
    if isinstance(written, dict):
        return [{"value": getattr(name, "typed", name), "settings": settings} for name, settings in written.items()]
    return [{"value": scalar(value)} for value in listed(written)]


Axis = Annotated[
    list[AxisValue],
    Field(min_length=1),
    BeforeValidator(_axis_values, json_schema_input_type=AnyValue | dict[str, Settings]),
]


class Tune(Model):
    """The axes whose best values an experiment searches for, and how many cells it may try."""

    over: OneOrMore[Text] = Field(min_length=1)
    budget: int | None = Field(default=None, ge=1, strict=True)
    seed: int = Field(default=0, ge=0, strict=True)
    profile: Literal["finalists", "all"] = "finalists"


class Experiment(Model):
    """One entry of `experiments`: a matrix of cells, the stages to run, and what to compare or tune."""

    matrix: OneOrMore[dict[str, Axis]] = Field(min_length=1)
    computed: dict[PlaceholderName, Expression] = {}
    where: OneOrMore[Expression] = []
    exclude: OneOrMore[Annotated[dict[str, OneOrMore[AnyScalar]], Field(min_length=1)]] = []
    stages: Annotated[OneOrMore[StageName], Field(min_length=1)] | None = None
    compare: Compare | None = None
    tune: Tune | None = None

    @field_validator("tune", mode="before")
    @classmethod
    def _tune_is_a_mapping(cls, written: Any) -> Any:
        if written is not None and not isinstance(written, dict | Tune):
            raise ValueError("expected the axes to choose, such as {over: [tile, threads], budget: 50}.")
        return written


FlagsEntry = Annotated[
    Flags,
    BeforeValidator(
        lambda entry: {"args": entry} if isinstance(entry, str | int | float) else entry,
        json_schema_input_type=str | Flags,
    ),
]


class Hooks(Model):
    """Commands that run before and after a host's measuring jobs."""

    before: Command | None = None
    after: Command | None = None
    timeout: Seconds = 300

    @field_validator("before", "after")
    @classmethod
    def _only_after_has_a_placeholder(cls, command: str | None, info: ValidationInfo) -> str | None:
        if unknown := names_in_command(command or "") - ({"state"} if info.field_name == "after" else set()):
            raise ValueError(
                f"the placeholder {{{min(unknown)}}} has no value here. Hooks have only {{state}}, in `after`. "
                "A literal brace is written {{."
            )
        return command


class Quiet(Model):
    """When a GPU counts as too hot to measure, and how long to wait for a hot or busy one."""

    max_wait: float = Field(default=30, ge=0, allow_inf_nan=False)
    max_temperature: float = Field(default=80, gt=0, allow_inf_nan=False)


class Config(Presentation):
    """A whole kernelsweep config: what to measure, and how to present the results."""

    gpus: dict[str, Gpu] = {}
    datasets: dict[str, Suite] = {}
    flags: dict[str, FlagsEntry] = {}
    defaults: Settings = Settings()
    kernels: dict[str, Settings] = Field(min_length=1)
    experiments: dict[str, Experiment] = Field(min_length=1)
    hooks: Hooks = Hooks()
    quiet: Quiet = Quiet()


def fingerprint_of(config: Config) -> dict[str, str]:
    """A digest of each part of a config that affects the results, by the part's key path.

    The summary stores it for `kernelsweep draw`.
    """
    given = config.model_dump(exclude_unset=True, include={"defaults", *_FINGERPRINTED_SECTIONS}, warnings=False)
    parts = {
        f"{section}.{name}": entry
        for section in _FINGERPRINTED_SECTIONS
        for name, entry in given.get(section, {}).items()
    }
    parts["defaults"] = given.get("defaults", {})
    texts = {place: json.dumps(part, sort_keys=True, default=str) for place, part in sorted(parts.items())}
    return {place: hashlib.sha256(text.encode()).hexdigest()[:12] for place, text in texts.items()}
