"""Runs a job's processes: batches of cells, hooks, observed reads, and stopping at a signal."""
