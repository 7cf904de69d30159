"""The only code that talks to processes, NVML, compilers, ncu, CUPTI and git."""
