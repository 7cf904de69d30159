# Used only under --sdm conda, where it supplies a host compiler and make.
# The rules run with the Python that runs Snakemake, and the CUDA toolkit is the machine's.
channels:
  - conda-forge
dependencies:
  - cxx-compiler
  - make
