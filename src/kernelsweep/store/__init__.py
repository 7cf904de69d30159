"""Records, journals, job files and where they live."""
