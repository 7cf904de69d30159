"""Build, check, time, profile and trace kernels over a config matrix."""

__version__ = "0.1.0"
