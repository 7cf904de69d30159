"""The harness for Python kernels. These files are in the key of every program that imports it."""
