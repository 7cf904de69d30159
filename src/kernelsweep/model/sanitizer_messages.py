"""What compute-sanitizer says of itself and of the machine, and counts among the program's errors all the same."""

# It could not attach to this one program. Other programs may fare better.
STARTED_LATE = "CUDA initialized before the Sanitizer"

# Patterns of the messages that say that it cannot run, each with its remedy. The first that matches decides.
CANNOT_RUN = {
    "GPU debugging features are disabled|mobile debugger interface": "On a vGPU, ask the administrator to enable CUDA "
    "debugging. On a Jetson, join the group `debug`",
    "(Confidential compute|Protected memory) mode detected": "Use a GPU that is not in confidential computing mode",
    "WDDM debugger interface": "Enable the debugger interface in Windows",
    STARTED_LATE: "Use one that matches the driver, and start the program without other tools or preloaded libraries",
    "Device not supported|[Uu]nsupported driver|Sanitizer is not supported": "Use one that matches the GPU and driver",
    "Failed to access the temporary directory": "Point TMPDIR at a folder that you may write to",
    "[Ff]ailed to initialize|Unable to find injection library|unable to initialize its connection": "Install the one "
    "of the driver's CUDA release",
}

# It ran, but could not follow this program.
GAVE_UP = (
    "Internal Sanitizer Error|is not supported by the selected tool|Detected overflow of tracked"
    "|Detected a failure to track"
)
