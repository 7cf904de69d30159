"""Gives a project GPUs that replay recorded readings, on a machine that has none."""

import json
import os
import uuid

from projects import REPOSITORY

STAND_INS = REPOSITORY / "tests" / "stand_ins"

# Stretches of data/nvml_readings.csv, in seconds.
IDLE = (0.2, 0.2)
READY = (17, 17)
NEIGHBOUR = (14, 14)
NEIGHBOUR_LEAVES = (15.3, 17)
COOLING = (17.3, 18.25)
UNREADABLE = None


def write_replay(path, uuids, stretches, **labels):
    path.write_text(json.dumps({"uuids": uuids, "stretches": stretches, **labels}))


def replay_gpus(project, *stretches, **labels):
    """Returns their UUIDs. They are new each time, since a GPU's lock is shared by the whole machine."""
    uuids = [f"GPU-{uuid.uuid4()}" for _ in stretches]
    replay = project.root.parent / "replay.json"
    write_replay(replay, uuids, stretches, **labels)
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    project.env["NVML_REPLAY"] = str(replay)
    for variable in ("PYTHONPATH", "PATH"):
        project.env[variable] = os.pathsep.join(filter(None, (str(STAND_INS), os.environ.get(variable))))
    return uuids
