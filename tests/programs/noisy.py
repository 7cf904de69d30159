"""A batch program for tests. Cell n takes about 100 us, with noise that its arm and start number seed."""

import json
import os
import random
import sys
from pathlib import Path

arm, starts = os.environ["ARM"], Path(os.environ["STARTS"])
noise, slowed = json.loads(os.environ["NOISE"]), json.loads(os.environ.get("SLOWED", "{}"))
cells = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
earlier = [line.split()[0] for line in starts.read_text().splitlines()]
with starts.open("a") as log:
    log.write(f"{arm} {' '.join(str(cell['params']['n']) for cell in cells)}\n")

for cell in cells:
    n = str(cell["params"]["n"])
    time_ns = 1e5 * random.Random(f"{arm} {n} {earlier.count(arm)}").lognormvariate(0, noise.get(n, noise.get("*", 0)))
    time_ns *= (1 + slowed.get(n, 0)) * (1 + float(os.environ["ORDER_EFFECT"]) * (len(earlier) % 2))
    print(json.dumps({"id": cell["id"], "status": "ok", "time_ns": [time_ns]}))
