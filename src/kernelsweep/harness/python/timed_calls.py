"""The loop of a measurement: warm-up calls, then timed calls on a flushed cache, some of which are checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from random import Random, SystemRandom
from time import monotonic, perf_counter_ns
from typing import Any, NamedTuple

from kernelsweep.harness.python.arrays import NumPy
from kernelsweep.harness.python.cuda import tracer_switch

Report = dict[str, Any]

# After this long, only the last call is still compared, so that a slow reference stays within the time limit.
_SECONDS_TO_COMPARE = 60
# Beyond this, comparing would be most of a small cell's cost, and the last call is compared only where needed.
_SLOW_COMPARISON_SECONDS = 0.002


class Settings(NamedTuple):
    """The settings of one cell's measurement: how many calls to make and compare, the cache state and the seed."""

    warm_ups: int
    calls: int
    # Timed calls to compare with the reference: the last, and others at random.
    checked_calls: int
    needs_last_check: bool
    warm_cache: bool
    # Decides the inputs, and which calls are compared.
    seed: int


def settings_of(request: Mapping[str, Any]) -> Settings:
    """The settings for one line of the cells file. Variables that start with `harness_` override the defaults."""
    stage, params = request["stage"], request.get("params") or {}

    def setting(name: str, default: int) -> int:
        return whole_number(name, params.get(name, default))

    random_checks = request.get("random_checks", 10) if stage == "timing" else 0
    return Settings(
        warm_ups=setting("harness_warm_ups", 3),
        # ncu replays each launch itself, so one call is enough.
        calls=1 if stage == "profile" else setting("harness_calls", request.get("calls", 20)),
        checked_calls=setting("harness_checked_calls", 1 + random_checks),
        needs_last_check=request.get("needs_last_check", True) or "harness_checked_calls" in params,
        warm_cache=params.get("harness_warm_cache") in (True, "true"),
        # The check is the same every time. Measured inputs are new even to a kernel that remembers other cells.
        seed=setting("harness_seed", 0 if stage == "check" else SystemRandom().getrandbits(32)),
    )


def whole_number(name: str, value: Any) -> int:
    """A parameter as an int. 1e6 in the config arrives as a float, and a file name's attribute as text."""
    number = value if isinstance(value, int) else float(value)
    if number != int(number):
        raise ValueError(f"'{name}' is {value!r}, which is not a whole number")
    return int(number)


class Wrong(Exception):
    """A launch broke a rule, or gave other values than the reference."""


class WrongValues(Wrong):
    """A launch gave other values than the reference."""


class TimedCalls(ABC):
    """The base class of a cell's measurement. A subclass supplies the inputs and compares the results."""

    _launch: Callable[[], Any]

    def __init__(self, request: Mapping[str, Any], arrays: NumPy, has_reference: bool) -> None:
        self._id, self._stage = request["id"], request["stage"]
        self._settings, self._arrays, self._has_reference = settings_of(request), arrays, has_reference
        self._random = Random(self._settings.seed)
        # Which launch this is, for a message.
        self._place = ""

    @abstractmethod
    def _prepare(self) -> None:
        """Gives the next launch new inputs, and waits until the device is idle."""

    @abstractmethod
    def _compare(self, result: Any) -> None:
        """Raises Wrong if the last launch wrote outside a buffer, changed an input or gave wrong values."""

    @abstractmethod
    def _poison(self, result: Any) -> None:
        """Overwrites a result: the next one may get the same memory, and must not find an answer in it."""

    def _before_compared_call(self) -> None:
        return

    def _measure(self, warm_ups_made: int = 0) -> Report:
        settings, is_timing = self._settings, self._stage == "timing"
        self._arrays.synchronize()
        pause_tracer = tracer_switch() if is_timing and self._arrays.on_gpu else None
        # The tracer slows every launch on the host, so latency needs calls of its own. Its wider margin needs fewer.
        untraced_calls = (settings.calls + 1) // 2 if pause_tracer else 0
        self._choose_calls_to_compare(untraced_calls, settings.calls)
        for _ in range(settings.warm_ups - warm_ups_made):
            self._untimed_call()
        if pause_tracer:
            pause_tracer(True)
            try:
                if not warm_ups_made:
                    self._settle()
                latencies = self._timed_calls(untraced_calls, in_range=False)
            finally:
                pause_tracer(False)
            self._settle()
            self._timed_calls(settings.calls, in_range=True)
        else:
            latencies = self._timed_calls(settings.calls, in_range=True)
        cache = "warm" if settings.warm_cache else "cold"
        report = {"cache": cache, "calls": settings.calls, "checked_calls": self._checked_calls}
        if is_timing:
            report |= dict.fromkeys(("latency_ns",) if self._arrays.on_gpu else ("time_ns", "latency_ns"), latencies)
        return report

    def _choose_calls_to_compare(self, untraced: int, others: int) -> None:
        """Picks the calls to compare with the reference: the last, and others at random.

        Each pick is as likely to be among the untraced calls as among the others, since a kernel may cheat in either.
        """
        calls, kinds = untraced + others, [range(1, untraced + 1), range(untraced + 1, untraced + others + 1)]
        wanted = min(calls, self._settings.checked_calls) if self._has_reference else 0
        self._compared = {calls} if wanted > 0 else set()
        while len(self._compared) < wanted:
            self._compared.add(self._random.choice(self._random.choice([*filter(None, kinds)])))
        self._last_call, self._calls_made, self._checked_calls, self._seconds_comparing = calls, 0, 0, 0.0

    def _timed_calls(self, calls: int, in_range: bool) -> list[int]:
        latencies = []
        for _ in range(calls):
            self._calls_made += 1
            is_last = self._calls_made == self._last_call
            limit = _SLOW_COMPARISON_SECONDS if is_last else _SECONDS_TO_COMPARE
            has_time = self._seconds_comparing <= limit or (is_last and self._settings.needs_last_check)
            is_compared = self._calls_made in self._compared and has_time
            self._prepare()
            if is_compared:
                self._before_compared_call()
            if not self._settings.warm_cache:
                self._arrays.flush_l2()
            result, latency = self._timed_call(in_range)
            latencies.append(latency)
            if is_compared:
                self._compare_timed_call(result)
            self._poison(result)
            del result
            if is_compared and not is_last:
                self._settle()
        return latencies

    def _timed_call(self, in_range: bool) -> tuple[Any, int]:
        """Launches once, and returns the result and the latency in ns."""
        arrays, is_timing = self._arrays, self._stage == "timing"
        if in_range:
            arrays.push_range(self._id)
        start = perf_counter_ns()
        result = self._launch()
        # A profile or trace should hold the launch alone, without our wait.
        if is_timing and arrays.on_gpu:
            arrays.synchronize()
        latency = perf_counter_ns() - start
        if in_range:
            arrays.pop_range()
        if not is_timing:
            arrays.synchronize()
        return result, latency

    def _compare_timed_call(self, result: Any) -> None:
        self._place = f" (timed call {self._calls_made} of {self._last_call}, harness_seed: {self._settings.seed})"
        start = monotonic()
        self._compare(result)
        self._seconds_comparing += monotonic() - start
        self._checked_calls += 1

    def _settle(self) -> None:
        """Warms up again what a comparison or a switch of the tracer has left cold."""
        if self._settings.warm_ups > 0:
            self._untimed_call()

    def _untimed_call(self) -> None:
        self._prepare()
        self._poison(self._launch_and_wait())

    def _launch_and_wait(self) -> Any:
        result = self._launch()
        self._arrays.synchronize()
        return result
