"""A batch program for tests. Each cell's `does` is a time in ns, or a fault."""

import json
import os
import sys
import time
from pathlib import Path

cells = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
with open(os.environ["STARTS"], "a") as log:
    log.write(f"{cells[0]['stage']} {' '.join(str(cell['params']['does']) for cell in cells)}\n")

for cell in reversed(cells) if os.environ.get("BACKWARDS") else cells:
    does = cell["params"]["does"]
    if does == "crash":
        os._exit(3)
    if does == "hang":
        time.sleep(600)
    if does == "slow":
        time.sleep(1.2)
    if does == "complains":
        print("mismatch")
    if does in ("fused", "fused_too"):
        print("fusion ran")
    report = {"status": does} if does in ("wrong", "unsupported") else {"status": "ok"}
    times = [does] * 3 if isinstance(does, int) else [1]
    print("log:", json.dumps({"id": cell["id"], **report, "time_ns": times}), flush=not os.environ.get("BUFFERED"))
    if does == "dies_after":
        os._exit(3)
sys.exit(3 if any(cell["params"]["does"] == "fails_at_exit" for cell in cells) else 0)
