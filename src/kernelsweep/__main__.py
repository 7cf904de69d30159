"""`python -m kernelsweep`, for an environment whose scripts are not on PATH."""

from kernelsweep.cli import main

if __name__ == "__main__":
    main()
