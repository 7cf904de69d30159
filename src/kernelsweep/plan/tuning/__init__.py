"""Plans the experiments that have `tune`: their problems, and how far the search of each has come."""
