"""Works out which files and tools a process used, from the observer's log."""
