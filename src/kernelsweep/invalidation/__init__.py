"""What a result depends on besides its key: the versions of tools, and the files that were read."""
