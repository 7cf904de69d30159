"""From a config to cells, keys and the jobs that are due."""
