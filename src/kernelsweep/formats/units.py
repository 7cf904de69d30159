"""Units of time, as tools print them."""

NANOSECONDS: dict[str, float] = {
    **dict.fromkeys(("ns", "nsec", "nsecond", "nanosecond", "nanoseconds"), 1.0),
    **dict.fromkeys(("us", "\u00b5s", "\u03bcs", "usec", "usecond", "microsecond", "microseconds"), 1e3),
    **dict.fromkeys(("ms", "msec", "msecond", "millisecond", "milliseconds"), 1e6),
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1e9),
}
