"""The C++ header for users' kernels, and the tracer's source."""

from pathlib import Path

INCLUDE_FOLDER = Path(__file__).parent / "include"
TRACER_SOURCE = Path(__file__).parent / "tracer.cpp"
