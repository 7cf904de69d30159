"""A worker's view of its job: the GPUs, the builds, the {cache} and {scratch} folders, and where results go."""

import json
import os
import shutil
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import count
from pathlib import Path

from kernelsweep import __version__
from kernelsweep.backends.instrument import SCRATCH, HostCache
from kernelsweep.backends.nvidia.devices import Device
from kernelsweep.harness import INCLUDE_FOLDER
from kernelsweep.host.disk import disk_full_reason
from kernelsweep.host.failure_reasons import CHANGED_DURING_THE_SWEEP, MachineFault, Outcome
from kernelsweep.host.file_digests import FileDigests, digest_value
from kernelsweep.invalidation.changed_inputs import digest_if_exists
from kernelsweep.invalidation.compare_tool_and_driver_versions import joint_versions
from kernelsweep.invalidation.find_tool_and_driver_versions import cpu_model, measuring_versions, versions_of
from kernelsweep.invalidation.observer import READ, Access, signature_of
from kernelsweep.model import path_placeholders
from kernelsweep.model.builds_and_runs import Build, Cache, Data, Files, Run
from kernelsweep.readers.includes_and_imports import CODE
from kernelsweep.runner.file_reads.job_reads import ObservedReads, Work
from kernelsweep.runner.fork_servers import ForkServers
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.index import RecordHeader, record_headers
from kernelsweep.store.jobs import Job, write_notice
from kernelsweep.store.journal import Journal
from kernelsweep.store.progress import ProgressWriter
from kernelsweep.store.records import SCRIPT, RawFile, Record

# Makes the shell script that repeats what a record is of.
ScriptMaker = Callable[[Record], str]


class ProgramCache:
    """The folder that a program gets as {cache}, which is emptied when the code that was read to fill it changes.

    Each toolchain and GPU model has its own, so what one compiled or tuned is not offered to another.
    """

    def __init__(self, root: Path, cache: Cache, gpu: str, digests: FileDigests) -> None:
        versions = versions_of(cache.tools) | {"gpu": gpu}
        self._root = root
        self.folder = root / layout.CACHES / digest_value([cache.key, sorted(versions.items())])
        # Code that no key covers, with its digests.
        self._sources_file = self.folder.with_suffix(".reads")
        self._code = self._read_sources()
        if any(digest_if_exists(f"{root}/{name}", digests) != digest for name, digest in self._code.items()):
            shutil.rmtree(self.folder, ignore_errors=True)
            self._sources_file.unlink(missing_ok=True)
            self._code = {}
        self.folder.mkdir(parents=True, exist_ok=True)
        # For `kernelsweep gc`, which cannot know every machine's versions.
        self.folder.with_suffix(f".{cache.key}").touch()

    def sources(self) -> Iterator[Access]:
        """The code that the cache was filled from, as reads.

        A process that finds it compiled depends on it without reading it. Python modules are left out, since they are
        always read.
        """
        for path in (f"{self._root}/{name}" for name in self._code if not name.endswith(".py")):
            yield Access(READ, path, signature_of(path) or "")

    def note(self, files: Mapping[str, str]) -> None:
        """Adds the code among the files that a process read to the cache's sources."""
        code = {name: digest for name, digest in files.items() if CODE.fullmatch(name)}
        if not code.keys() <= self._code.keys():
            self._code = code | self._read_sources()
            write_atomically(self._sources_file, json.dumps(self._code).encode())

    def _read_sources(self) -> dict[str, str]:
        with suppress(FileNotFoundError):
            try:
                return dict(json.loads(self._sources_file.read_bytes()))
            except ValueError:
                shutil.rmtree(self.folder, ignore_errors=True)
                self._sources_file.unlink()
        return {}


class Workspace:
    """One job's state on its host: its GPUs, build folders and temporary folders, and the journal for its records."""

    def __init__(self, root: Path, job: Job, devices: list[Device], temporary: Path) -> None:
        self.root = root
        self.job = job
        self._devices = devices
        self.temporary = TemporaryFolders(temporary)
        self.disk_full_reason = partial(disk_full_reason, temporary, root / layout.RAW)
        self.environment = dict(os.environ)
        self.folder = cache(self._folder_of)
        self.stamp_of = cache(lambda build: self.folder(build).stamp())
        self._digests = FileDigests(root / layout.DIGESTS)
        self.reads = ObservedReads(root, job, temporary, self._digests)
        self.host_cache = HostCache(root)
        # By a run's key. The planner cannot know them, so they go into a record's origin and not its tools.
        self.loaded_versions: dict[str, dict[str, str]] = {}
        self.fork_servers = ForkServers(temporary, self.environment, job.shared_servers)
        self._open_records()

    def _open_records(self) -> None:
        root, job = self.root, self.job
        self.journal = Journal(root / layout.raw_file(job.batch))
        self._progress, self._blocks = ProgressWriter(root, job.batch), 0
        self._created_ns = max([job.not_before_ns, *(record.created_ns for record in self.journal.earlier)])
        # The status of each key that an earlier start of this job has finished. Failed ones run again.
        self.settled = {key: s for key, s in _latest_statuses(self.journal.earlier).items() if s != "failed"}
        earlier = {record.key: record for batch in job.checked_in for record in record_headers(RawFile.of(root, batch))}
        self._passed_checks = {key for key, record in earlier.items() if record.status == "ok"}
        self.reads.earlier |= {key: earlier[key].reads for key in self._passed_checks}
        self._origin = {"host": socket.gethostname(), "cpu": cpu_model(), "kernelsweep": __version__}
        if job.commit:
            self._origin["commit"] = job.commit

    def devices_of(self, run: Run) -> list[Device]:
        return self._devices[: run.gpu_count]

    def gpu_uuids(self, run: Run) -> list[str]:
        return [device.uuid for device in self.devices_of(run)]

    def _folder_of(self, build: Build) -> BuildFolder:
        return BuildFolder(self.root, build.key)

    def paths(self, build: Build | None, data: Data | None) -> dict[str, str]:
        """The path that each mark in a command stands for."""
        paths = {path_placeholders.ROOT: str(self.root), path_placeholders.HARNESS: str(INCLUDE_FOLDER)}
        if build:
            paths[path_placeholders.OUT] = str(self.folder(build).out)
        if data:
            paths[path_placeholders.DATASET] = str(self.folder(data.generator).out) if data.generator else data.path
        return paths

    def cache_of(self, run: Run) -> ProgramCache | None:
        gpu = "".join(device.name for device in self.devices_of(run)[:1])
        return ProgramCache(self.root, run.cache, gpu, self._digests) if run.cache else None

    def may_run(self, run: Run) -> bool:
        """Whether the run's builds and check succeeded and its files are unchanged.

        If a build or check failed, its own record explains why.
        """
        gate = self.job.gates.get(run.key)
        if (gate is not None and not gate & self._passed_checks) or None in map(self.stamp_of, run.builds):
            self.count_as_done(run.key)
            return False
        return self.is_unchanged(run.key, run.inputs)

    def is_unchanged(self, key: str, inputs: Iterable[Files]) -> bool:
        """Whether the files are as they were planned; if not, the key is skipped.

        A result of edited files must not be stored under the key of their earlier content.
        """
        for files in inputs:
            for path, digest in files.digests.items():
                if not os.path.isfile(path) or self._digests.of(path) != digest:
                    self.skip_edited(key, path)
                    return False
        return True

    def skip_edited(self, key: str, path: str) -> None:
        advice = "Run again. If a command writes it, write to {scratch} instead, or give the build `cwd: .`"
        self.skip(key, f"{os.path.relpath(path, self.root)} {CHANGED_DURING_THE_SWEEP}. {advice}")

    def store_run(
        self, run: Run, outcome: Outcome, make_script: ScriptMaker | None = None, is_final: bool = True
    ) -> None:
        record = Record(run.key, outcome.status, outcome.reason, evidence=outcome.evidence, log=outcome.log)
        self.store_measurement(record, [run], make_script)
        if is_final:
            self._progress.count(run.key, outcome.status)

    def store_build(self, record: Record, build: Build, make_script: ScriptMaker) -> bool:
        """Stores a build's record unless its files were edited meanwhile, and returns whether it did."""
        if is_valid := self._add_reads(record, [build]):
            self._date(record)
            self._store(record, make_script)
            self._progress.count(record.key, record.status)
        return is_valid

    def store_measurement(self, record: Record, runs: list[Run], make_script: ScriptMaker | None = None) -> None:
        if record.status == "skipped":
            self.skip(record.key, record.reason or "")
        elif self.complete(record, runs):
            self._store(record, make_script)

    def complete(self, record: Record, runs: list[Run]) -> bool:
        """Adds to a measurement's record what it depends on, and returns whether it may be stored."""
        if not self._add_reads(record, runs):
            return False
        record.timeout = runs[0].timeout
        record.tools = joint_versions(*map(self.versions_of, runs))
        if devices := self.devices_of(runs[0]):
            record.origin = {"gpu_name": devices[0].name, "gpu_arch": devices[0].arch, "driver": devices[0].driver}
            record.origin["gpu_uuid"] = ",".join(device.uuid for device in devices)
        record.origin |= self.loaded_versions.get(runs[0].key, {})
        self._date(record)
        return True

    def _add_reads(self, record: Record, works: Sequence[Work]) -> bool:
        """Adds the lists of reads to a record.

        Returns whether it is of the files as they are now, and so may be stored.
        """
        if not self.is_unchanged(record.key, [files for work in works for files in work.inputs]):
            return False
        if edited := next(filter(None, map(self.reads.edited_file, works)), None):
            self.skip_edited(record.key, edited)
            return False
        for work in works:
            builds = work.builds if isinstance(work, Run) else filter(None, [work.generator])
            inherited = [name for build in builds if (stamp := self.stamp_of(build)) for name in stamp.reads]
            names = (self.reads.list_of(work), *inherited)
            record.reads += [name for name in names if name not in record.reads]
            for tree in self.job.revisions.get(work.key, ()):
                if problem := self.reads.changes.in_revision(names, tree):
                    record.status, record.reason, record.blocks, record.secondary = "failed", problem, {}, {}
        # Its arms' own records say why a comparison is of no use.
        return len(works) == 1 or record.status == "ok"

    def versions_of(self, run: Run) -> dict[str, str]:
        stamp = run.build and self.stamp_of(run.build)
        return (stamp.tools if stamp else {}) | measuring_versions(run, self._devices)

    def _date(self, record: Record) -> None:
        self._created_ns = record.created_ns = max(time.time_ns(), self._created_ns + 1)
        record.origin |= self._origin

    def _store(self, record: Record, make_script: ScriptMaker | None) -> None:
        if make_script and record.status != "ok":
            # The record matters more than its script.
            with suppress(MachineFault, OSError):
                record.evidence = record.evidence | {SCRIPT: make_script(record)}
        self.journal.append(record)
        print(f"{record.key} {record.status} {record.reason or ''}\n{record.log or ''}".rstrip(), flush=True)

    def skip(self, key: str, reason: str) -> None:
        write_notice(self.root, self.job.batch, key, reason)
        print(f"{key} skipped {reason}", flush=True)
        self.count_as_done(key)

    def skip_all(self, reason: str) -> None:
        for key in {run.key for run in self.job.all_runs}:
            self.skip(key, reason)

    def count_as_done(self, key: str) -> None:
        """Counts a cell in the job's progress without measuring it."""
        self._progress.count(key, None)

    def count_blocks(self, finished: int, left: int) -> None:
        """Adds to the job's finished blocks, and sets how many more it expects."""
        self._blocks += finished
        self._progress.count_blocks(self._blocks, self._blocks + left)

    def finish(self) -> None:
        self.journal.finish()
        self.fork_servers.stop()
        # The next job need not read a large file again.
        with suppress(OSError):
            self._digests.save()
        (self.root / layout.done_file(self.job.batch)).touch()


def _latest_statuses(records: Iterable[RecordHeader]) -> dict[str, str]:
    """Each key's status, from records in the order of their writing."""
    return {record.key: record.status for record in records}


class TemporaryFolders:
    """A pool of temporary folders, one for each process, each with an empty `scratch` in it."""

    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._numbers = count()
        # Making and removing two folders takes half as long as a trivial process does.
        self._reusable: list[Path] = []

    @contextmanager
    def acquire(self) -> Iterator[Path]:
        if self._reusable:
            folder = self._reusable.pop()
        else:
            ((folder := self._parent / str(next(self._numbers))) / SCRATCH).mkdir(parents=True)
        try:
            yield folder
        finally:
            if _is_unused(folder):
                self._reusable.append(folder)
            else:
                shutil.rmtree(folder, ignore_errors=True)


def _is_unused(folder: Path) -> bool:
    with suppress(OSError):
        return os.listdir(folder) == [SCRATCH] and not os.listdir(f"{folder}/{SCRATCH}")
    return False
