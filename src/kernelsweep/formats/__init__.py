"""Readers: text in, rows out."""
