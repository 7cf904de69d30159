"""Which readings put a time in doubt."""

import pytest

from kernelsweep.backends.nvidia.gpu_state_and_throttling import GpuState, conditions

IDLE = GpuState(345, 2619, 53, 79.5, 0x1, 0, 1980)
AT_THE_POWER_CAP = GpuState(1365, 2619, 71, 697.0, 0x4, 0, 1980)


@pytest.mark.parametrize(
    ("later", "max_temperature", "causes"),
    [
        (AT_THE_POWER_CAP, 60, []),
        (AT_THE_POWER_CAP, 50, ["hot"]),
        *((AT_THE_POWER_CAP._replace(throttle_reasons=bit), 80, ["throttled"]) for bit in (0x8, 0x20, 0x40, 0x80)),
        (AT_THE_POWER_CAP._replace(processes=1), 80, ["shared with other processes"]),
        (IDLE, 80, ["at idle clocks"]),
    ],
)
def test_causes(later, max_temperature, causes):
    assert conditions([IDLE], [later, IDLE], max_temperature)["disturbances"] == causes


def test_a_sample_has_the_start_and_the_peaks():
    assert conditions([IDLE], [AT_THE_POWER_CAP, GpuState()], 80) == {
        "start_sm_clock_mhz": 345,
        "start_temperature_c": 53,
        "sm_clock_mhz": 1365,
        "memory_clock_mhz": 2619,
        "temperature_c": 71,
        "power_w": 697,
        "throttle_reasons": 0x5,
        "other_processes": 0,
        "disturbances": [],
    }
