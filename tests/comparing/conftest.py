import pytest

FILES = {
    "ops.py": """
import numpy as np
def make_inputs(n=8, seed=0): return (np.ones(n),)
def slow(x): return x + x
def fast(x, tile=1): return x * 2
""",
    "other/ops.py": "import numpy\ndef fast(x): return x\n",
    "bare.py": "import torch\ndef add(x, y, scale=1): return x + y\ndef sized(seed, n): return [n]\n",
    "two.py": "def inputs(): return []\ndef get_inputs(): return []\ndef f(): pass\n",
    "19_ReLU.py": """
import torch
class Model:
    def __init__(self, width): pass
    def forward(self, x): return x
def get_inputs(): return [1]
def get_init_inputs(): return [2]
""",
    "candidate.py": "class ModelNew:\n    def __init__(self, width): pass\n    def forward(self, x): return x\n",
}


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
