"""Explains why one arm is faster than another, from the two arms' rows of the summary."""
