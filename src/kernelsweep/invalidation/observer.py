"""Builds the observer and reads its log. The observer is a preloaded library that logs the files a process uses."""

import os
import platform
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from kernelsweep.harness import OBSERVER_SOURCE
from kernelsweep.host.file_digests import digest_file, digest_value
from kernelsweep.host.process import run_process
from kernelsweep.store.atomic import replacing

# With the value 0, in the shell or in `env` or `build_env`, nothing is preloaded.
OBSERVE_ENV = "KERNELSWEEP_OBSERVE"

# The kinds of access, each with its letter in the log.
READ, LOADED, EXECUTED, FOUND, MISSING, LISTED, RESOLVED = "rlxfmds"
# In order: created or removed; opened for writing in place; given another date or mode; and blocked from writing.
REPLACED, UPDATED, TOUCHED, REFUSED = "wut!"

# These crash with a preloaded library, start a container that may have another C library, or hand work to a server.
UNOBSERVABLE_PROGRAMS = (
    *("ncu", "nv-nsight-cu-cli", "nsys", "compute-sanitizer", "cuda-gdb", "valgrind"),
    *("apptainer", "singularity", "docker", "podman", "enroot", "ssh", "sccache", "bazel", "bazelisk"),
)
# What tools keep in these folders is derived from other files.
CACHE_FOLDERS = (
    *(".git", ".snakemake", "__pycache__", ".pytest_cache", ".hypothesis"),
    *(".cache", ".ccache", ".nv", ".triton", ".cupy"),
)

_ENV_PREFIX = "KERNELSWEEP_OBSERVER_"
_CHUNK_BYTES = 1 << 22


class Access(NamedTuple):
    """One entry of the observer's log: a program's use of a path."""

    kind: str
    # Absolute, and spelled as the program spelled it.
    path: str
    # The file's signature when it was opened.
    signature: str = ""
    program: str = ""


class Unobservable(Exception):
    """The observer cannot be used on this machine. The message says why."""


def signature_of(path: str) -> str | None:
    """A file's inode, size and ctime, or None if it is missing.

    Every edit changes it, even one that puts the content and the mtime back.
    """
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}"


def observing_env(env: Mapping[str, str], log: Path, temporary: Path) -> dict[str, str]:
    """The variables to add to a process's environment to observe it. Raises Unobservable."""
    if isinstance(library := _library(temporary), Unobservable):
        raise library
    # AddressSanitizer refuses to start behind another library. The user's own options come later, and win.
    sanitizer = ":".join(filter(None, ("verify_asan_link_order=0", env.get("ASAN_OPTIONS"))))
    preload = ":".join(filter(None, (env.get("LD_PRELOAD"), library)))
    settings = {f"{_ENV_PREFIX}LOG": str(log), f"{_ENV_PREFIX}LIBRARY": library}
    return {"LD_PRELOAD": preload, "ASAN_OPTIONS": sanitizer, **settings}


def refusing_writes(folder: str, except_in: str) -> dict[str, str]:
    """The further variables that make the observer end a process at its first write into a folder."""
    return {f"{_ENV_PREFIX}READ_ONLY": f"{folder}/", f"{_ENV_PREFIX}WRITABLE": f"{except_in}/"}


def open_log(log: Path) -> int:
    """Prepares a log for the next process, and returns the offset at which that one's entries will start.

    A short log is kept, since truncating a file takes a fifth as long as a trivial process does.
    """
    with open(log, "ab", buffering=0) as file:
        return file.truncate(0) if file.tell() > _CHUNK_BYTES else file.tell()


def accesses_in(log: Path, offset: int) -> set[Access]:
    return set(map(_parse_entry, set(_entries(log, offset))))


def _entries(log: Path, offset: int) -> Iterator[bytes]:
    rest = b""
    with log.open("rb", buffering=0) as file:
        file.seek(offset)
        while chunk := file.read(min(_CHUNK_BYTES, max(0, os.fstat(file.fileno()).st_size - offset))):
            *whole, rest = (rest + chunk).split(b"\0")
            yield from whole


@lru_cache(maxsize=1 << 14)
def _parse_entry(entry: bytes) -> Access:
    head, slash, path = os.fsdecode(entry).partition("/")
    signature, _, program = head[1:].partition(" ")
    return Access(head[:1], slash + path, signature, program)


@cache
def _library(temporary: Path) -> str | Unobservable:
    """The observer's library, or why there is none.

    It is kept in the user's cache, so that it is compiled only once.
    """
    sources = [digest_file(str(path)) for path in sorted(OBSERVER_SOURCE.parent.glob("[!.]*.[ch]"))]
    name = digest_value([sources, _compiler_options(), platform.machine(), os.confstr("CS_GNU_LIBC_VERSION")])[:16]
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kernelsweep").absolute()
    problem = Unobservable("no folder can hold the observer's library")
    # LD_PRELOAD cannot quote a path.
    for folder in (each for each in (caches, temporary) if not re.search(r"[\s:$]", str(each))):
        try:
            with suppress(OSError):
                # Named by content, since a damaged one would crash every program.
                whole = (path for path in folder.glob(f"observer-{name}-*.so") if digest_file(str(path)) in path.name)
                return str(_verified(next(whole, None) or _compile(folder / f"observer-{name}"), temporary))
        except Unobservable as found:
            problem = found
    return problem


def _compiler_options() -> list[str]:
    lists = {"CACHE_FOLDERS": [f"/{name}/" for name in CACHE_FOLDERS], "UNOBSERVABLE_PROGRAMS": UNOBSERVABLE_PROGRAMS}
    macros = [f"-D{name}=" + ",".join(f'"{text}"' for text in texts) for name, texts in lists.items()]
    return ["-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-delete-null-pointer-checks", *macros]


def _compile(stem: Path) -> Path:
    # The system's own first: it matches the system's C library, and is nobody's wrapper.
    searches = [os.defpath, os.environ.get("PATH", "")]
    found = (
        (each, path) for path in searches for name in ("cc", "gcc", "clang") if (each := shutil.which(name, path=path))
    )
    if (choice := next(found, None)) is None:
        raise Unobservable("the observer needs a C compiler, and there is no `cc`")
    compiler, search_path = choice
    built = stem.with_name(f"{stem.name}.{os.getpid()}")
    try:
        with replacing(built) as partial:
            partial.touch()
            command = [compiler, *_compiler_options(), str(OBSERVER_SOURCE), "-o", str(partial), "-ldl"]
            if (finished := run_process(command, timeout=600, env={"PATH": search_path})).crash:
                raise Unobservable(f"the observer did not compile: {finished.stderr.strip()[:300] or finished.crash}")
        return built.rename(stem.with_name(f"{stem.name}-{digest_file(str(built))}.so"))
    finally:
        built.unlink(missing_ok=True)


def _verified(library: Path, temporary: Path) -> Path:
    """The library, once a trial shows that it can be preloaded. A file system may forbid loading it."""
    (log := temporary / "trial.log").write_bytes(b"")
    run_process(["/bin/sh", "-c", ":"], timeout=60, env={"LD_PRELOAD": str(library), f"{_ENV_PREFIX}LOG": str(log)})
    has_logged = log.stat().st_size
    log.unlink()
    if not has_logged:
        raise Unobservable(f"{library} cannot be preloaded")
    return library
