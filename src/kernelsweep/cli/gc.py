"""`kernelsweep gc` lists the stored records, builds, caches and reports that no cell uses, and can remove them."""

import os
import shutil
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from kernelsweep.backends.nvidia.cupti.tracer import tracer_key
from kernelsweep.backends.nvidia.toolkit import find_cupti
from kernelsweep.config.load import DEFAULT_CONFIG
from kernelsweep.model.stage_registry import BATCH_KINDS
from kernelsweep.plan.sweep import Request, earlier_requests, plan_sweep
from kernelsweep.plan.write_plan_file import records_in_use
from kernelsweep.snakemake.work_files import lock_and_recover
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.index import RecordHeader, header_of, record_headers, stored_batches
from kernelsweep.store.records import RawFile

_KEPT_SUFFIX = "-kept"


@dataclass
class InUse:
    """The records, builds and caches that the studies' cells still need."""

    # Each record's batch, key and creation time.
    records: set[tuple[str, str, int]] = field(default_factory=set)
    # Keys whose newest record is a failure, which may be transient. Their earlier results are kept.
    failed_keys: set[str] = field(default_factory=set)
    builds: set[str] = field(default_factory=set)
    caches: set[str] = field(default_factory=set)

    def add_records(self, records: Iterable[RecordHeader]) -> None:
        for record in records:
            self.records.add((record.batch, record.key, record.created_ns))
            self.failed_keys |= {record.key} if record.status in ("failed", "timeout") else set()

    def has(self, record: RecordHeader) -> bool:
        is_used = (record.batch, record.key, record.created_ns) in self.records
        return is_used or (record.status == "ok" and record.key in self.failed_keys)


@dataclass
class Unused:
    """A file or folder that can be removed, or a raw file from which some records can."""

    path: Path
    what: str
    size: int
    # For a raw file: its batch, and the indices, among its intact records, of those to keep.
    batch: str | None = None
    kept: Set[int] = frozenset()


def run_gc(root: Path, studies: Sequence[Sequence[Path]], deletes: bool) -> str:
    """Finds what no study uses, removes it if `deletes`, and returns the text to print.

    Each study is a list of config files.
    """
    requests = [Request([*map(str, files)]) for files in studies] or _default_requests(root)
    if deletes and (root / layout.RESULTS).exists():
        lock_and_recover(root)
    unused = find_unused(root, _in_use(root, requests))
    names = " or ".join(dict.fromkeys(" with ".join(each.config_files) or DEFAULT_CONFIG for each in requests))
    if deletes:
        for each in unused:
            remove(root, each)
        remove_leftovers(root)
    if not unused:
        return f"The cells of {names} use all that is stored."
    lines = [f"  {each.path.relative_to(root)} ({_format_size(each.size)}): {each.what}" for each in unused]
    total = _format_size(sum(each.size for each in unused))
    ending = f"Removed {total}." if deletes else f"{total} in all. Nothing was removed: --delete does that."
    return "\n".join([f"No cell of {names} uses:", *lines, ending])


def _default_requests(root: Path) -> list[Request]:
    """The default config and every other that has run here, so that no study in this folder loses its results."""
    others = [each for each in earlier_requests(root) if each.config_files or each.overrides]
    return [Request(), *others] if (root / DEFAULT_CONFIG).exists() or not others else others


def _in_use(root: Path, requests: Sequence[Request]) -> InUse:
    in_use = InUse()
    for request in requests:
        sweep = plan_sweep(root, request)
        in_use.add_records(records_in_use(sweep.cells, sweep.index))
        in_use.add_records(record for search in sweep.searches for record in search.records)
        for plan in sweep.cells:
            in_use.builds |= {build.key for build in (plan.generator, plan.build) if build}
            in_use.caches |= {run.cache.key for run in plan.runs.values() if run.cache}
        if cupti := find_cupti():
            in_use.builds.add(tracer_key(cupti))
    return in_use


def find_unused(root: Path, in_use: InUse) -> list[Unused]:
    keys, found = {key for _, key, _ in in_use.records}, []
    reports, read_lists, commands = set[str](), set[str](), dict[str, str]()
    for batch in stored_batches(root):
        file, kept, dropped, size = RawFile.of(root, batch), set(), Counter[str](), 0
        if file.path.suffix == ".journal":
            read_lists |= {name for record in record_headers(file) for name in record.reads}
            continue
        for index, line in enumerate(file.lines()):
            record = header_of(line, file, batch)
            evidence = file.decode(line).evidence if batch.startswith(("build/", "profile/")) else {}
            commands |= {record.key: evidence["commands"][-1]} if "commands" in evidence else {}
            if in_use.has(record):
                kept.add(index)
                read_lists.update(record.reads)
                size += len(line) + 1
                reports |= {report} if (report := evidence.get("report")) else set()
            else:
                dropped["replaced by a newer one" if record.key in keys else "of no cell"] += 1
        dropped += Counter(damaged=file.damaged)
        if dropped or not kept:
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in dropped.items())
            what = f"{dropped.total():,} of {dropped.total() + len(kept):,} records: {kinds}" if dropped else "empty"
            found.append(Unused(file.path, what, max(0, file.path.stat().st_size - size), batch, kept))
    read_lists |= {name for key in in_use.builds if (built := BuildFolder(root, key).stamp()) for name in built.reads}
    unread = [path for path in sorted((root / layout.READS).glob("[!.]*.json")) if path.stem not in read_lists]
    found += [Unused(path, "a list of files that were read", path.stat().st_size) for path in unread]
    return [*found, *_unused_folders(root, in_use, commands), *_unused_reports(root, reports)]


def _unused_folders(root: Path, in_use: InUse, commands: dict[str, str]) -> Iterator[Unused]:
    for folder in sorted((root / layout.BUILDS).glob("*/")):
        if folder.name not in in_use.builds:
            unrecorded = "finished, with no record" if BuildFolder(root, folder.name).stamp() else "unfinished"
            yield Unused(folder, f"a build: {commands.get(folder.name, unrecorded)[:100]}", _folder_size(folder))
    for folder in sorted((root / layout.CACHES).glob("*/")):
        owners = {note.suffix[1:] for note in folder.parent.glob(f"{folder.name}.*")}
        if (owners and not owners & in_use.caches) or folder.name.startswith("removed-"):
            yield Unused(folder, "a program's {cache}", _folder_size(folder))


def _unused_reports(root: Path, reports: Set[str]) -> Iterator[Unused]:
    for path in sorted((root / layout.NCU_REPORTS).glob("*.ncu-rep")):
        if str(path.relative_to(root)) not in reports:
            yield Unused(path, "a report of ncu", path.stat().st_size)


def remove(root: Path, unused: Unused) -> None:
    if unused.batch:
        _remove_records(root, unused.batch, unused.kept)
    elif unused.path.is_dir():
        # Renamed first, so that a kill cannot leave half a build that counts as whole.
        hidden = unused.path.with_name(f"removed-{os.getpid()}-{unused.path.name}")
        shutil.rmtree(unused.path.rename(hidden))
        for companion in unused.path.parent.glob(f"{unused.path.name}.*"):
            companion.unlink()
    else:
        unused.path.unlink()


def remove_leftovers(root: Path) -> None:
    """Removes the Parquet parts and logs of batches that no longer exist."""
    batches = set(stored_batches(root))
    for stage in BATCH_KINDS:
        owners = {part: layout.batch_of_part(part) for part in (root / layout.PARTS / stage).glob("*")}
        owners |= {log: f"{stage}/{log.stem}" for log in (root / layout.LOGS / stage).glob("*")}
        for path, batch in owners.items():
            if batch not in batches:
                path.unlink()


def _remove_records(root: Path, batch: str, kept: Set[int]) -> None:
    """Removes a raw file's records, except those at the indices `kept`.

    The file is renamed, since a name must mean the same content in every checkout.
    """
    file = RawFile(root / layout.raw_file(batch))
    if kept:
        content = b"".join(line + b"\n" for index, line in enumerate(file.lines()) if index in kept)
        name = f"{batch.partition(_KEPT_SUFFIX)[0]}{_KEPT_SUFFIX}{zlib.crc32(content):08x}"
        write_atomically(root / layout.raw_file(name), content)
        if name == batch:
            return
    file.path.unlink()


def _folder_size(folder: Path) -> int:
    return sum(os.lstat(os.path.join(parent, name)).st_size for parent, _, names in os.walk(folder) for name in names)


def _format_size(size: int) -> str:
    scale, unit = next(pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (0, "B")) if size >= pair[0])
    return f"{size / scale:.1f} {unit}" if scale else f"{size} B"
