"""`kernelsweep compare` and `kernelsweep.compare`, which turn a few arms into a study and run it as any other.

`comparison.py` has the steps. Nothing slow is imported before the sweep has started.
"""
