"""Compares the tool and driver versions in a record with the current ones. Any difference makes it out of date."""

from collections.abc import Mapping

# The harness and the readers of printed times, among a record's tools. Records of their first versions list neither.
HARNESS_NAME, READERS_NAME = "kernelsweep-harness", "kernelsweep-readers"
_OF_BASELINE = "baseline's "


def first_differing(recorded: Mapping[str, str], current: Mapping[str, str]) -> str | None:
    """The name of the first tool that both list, but in different versions; or None."""
    if recorded.items() >= current.items():
        return None
    recorded = {HARNESS_NAME: "1", READERS_NAME: "1", **recorded}
    return next((name for name, version in current.items() if recorded.get(name, version) != version), None)


def any_differs(recorded: Mapping[str, str], current: Mapping[str, str]) -> bool:
    return first_differing(recorded, current) is not None


def joint_versions(cell: Mapping[str, str], baseline: Mapping[str, str] = {}) -> dict[str, str]:
    """The tool versions of a comparison's two arms in one dict.

    The arms may use two versions of one compiler or package, and then the baseline's gets a prefix.
    """
    others = {_OF_BASELINE + name: version for name, version in baseline.items() if cell.get(name, version) != version}
    return {**baseline, **cell, **others}


def baselines_versions(joint: Mapping[str, str]) -> Mapping[str, str]:
    """The versions that the baseline used, from the result of `joint_versions`."""
    if _OF_BASELINE not in "".join(joint):
        return joint
    return {**joint, **{n.removeprefix(_OF_BASELINE): v for n, v in joint.items() if n.startswith(_OF_BASELINE)}}
