"""A benchmark program for tests: reporter.py STAGE NAME BEHAVIOUR [ANYTHING ...]"""

import os
import signal
import sys
import time
from pathlib import Path

stage, name, behaviour = sys.argv[1:4]
starts = Path(os.environ["STARTS"])
with starts.open("a") as log:
    log.write(f"{stage} {name}\n")

if behaviour == "crash" or (behaviour == "flaky" and starts.read_text().count(f"{stage} {name}\n") == 1):
    os.kill(os.getpid(), signal.SIGSEGV)
elif behaviour == "hang":
    time.sleep(600)
elif behaviour == "mismatch":
    print("Results agree\n\x1b[31mmis\x1b[0mmatch at 3", file=sys.stderr)
elif behaviour == "unsupported":
    sys.exit("Unsupported size")
elif behaviour != "silent":
    print(f"Results agree\ntime: {100 if behaviour == 'flaky' else behaviour} us")
