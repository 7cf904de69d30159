"""The form of the summary's column `commit`, such as `1a2b3c4d5e6f-dirty, cutlass@6f5e4d3c2b1a`."""

# Follows a commit whose files are not exactly the ones that were used.
DIRTY = "-dirty"
SEPARATOR = ", "


def split_commits(label: str | None) -> list[tuple[str, bool]]:
    """Each repository's commit, and whether it is dirty."""
    return [(each.removesuffix(DIRTY), each.endswith(DIRTY)) for each in (label or "").split(SEPARATOR) if each]
