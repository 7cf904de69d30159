"""Logs when it ran and on which GPUs: occupant.py NAME SECONDS [FILE TO CREATE]"""

import json
import os
import sys
import time
from pathlib import Path

started = time.time()
time.sleep(float(sys.argv[2]))
for out in sys.argv[3:]:
    Path(out).touch()
with open(os.environ["STARTS"], "a") as log:
    log.write(json.dumps([sys.argv[1], os.environ.get("CUDA_VISIBLE_DEVICES"), started, time.time()]) + "\n")
print("time: 1 us")
