"""Observes a job's builds and processes, and gives each record the lists of what they read."""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from kernelsweep.host.file_digests import FileDigests, digest_value
from kernelsweep.invalidation import observer
from kernelsweep.invalidation.changed_inputs import ReadChanges, digest_if_exists
from kernelsweep.invalidation.observer import Access, Unobservable, signature_of
from kernelsweep.model.builds_and_runs import Build, Files, Run
from kernelsweep.model.path_placeholders import ROOT
from kernelsweep.runner.file_reads.paths_in_project import ProjectBounds
from kernelsweep.runner.file_reads.process_reads import EDITED, LogReader, Observation, Subject, is_in_any
from kernelsweep.store import layout
from kernelsweep.store.file_reads import Reads, note_unobserved
from kernelsweep.store.jobs import Job

Work = Build | Run


class ReadRecorder:
    """The observer's log for one process, or for all the commands of a build."""

    def __init__(self, subject: Subject, log: Path, temporary: Path) -> None:
        self.subject = subject
        self._log, self._temporary = log, temporary
        self._started: set[Access] = set()
        self.unobserved: dict[str, str] = {}
        self._offset = observer.open_log(log)

    def env_for(self, program: str, cwd: str, env: Mapping[str, str]) -> dict[str, str]:
        """The environment for a command, with the observer preloaded if the command can be observed."""
        if env.get(observer.OBSERVE_ENV) == "0":
            return dict(env)
        path = os.path.join(cwd, program if "/" in program else _on_path(program, env.get("PATH")) or program)
        if signature := signature_of(path):
            self._started.add(Access(observer.EXECUTED, path, signature))
        if os.path.basename(path) in observer.UNOBSERVABLE_PROGRAMS:
            return dict(env)
        try:
            return {**env, **observer.observing_env(env, self._log, self._temporary)}
        except Unobservable as reason:
            self.unobserved["any program"] = str(reason)
            return dict(env)

    def is_preloaded_in(self, env: Mapping[str, str]) -> bool:
        return str(self._log) in env.values()

    def accesses(self) -> set[Access]:
        """The file accesses logged so far."""
        return observer.accesses_in(self._log, self._offset) | self._started


class ObservedReads:
    """The files that a job's builds and processes have read, by key."""

    def __init__(self, root: Path, job: Job, temporary: Path, digests: FileDigests) -> None:
        self._root, self._job, self._temporary, self._digests = root, job, temporary, digests
        above = {run.cwd for run in job.all_runs if run.cwd.startswith(f"{ROOT}/..") and not run.build}
        self.bounds = ProjectBounds(
            root, temporary, {os.path.normpath(each.replace(ROOT, str(root))) for each in above}
        )
        self._reader = LogReader(self.bounds, digests, job.users_path)
        self.changes = ReadChanges(root, digests)
        # The lists of the other stages' records, by key.
        self.earlier = dict(job.stored_reads)
        self._observations = defaultdict[str, dict[object, Observation]](dict)
        self._written = _WrittenFiles(root)
        self._log = temporary / "reads.log"
        self._stored = lru_cache(maxsize=64)(self._store)

    def watch(self, works: Sequence[Work], words: Iterable[str], log: Path | None = None) -> ReadRecorder:
        """Starts a log for a build, or for the runs that share a process."""
        first = works[0]
        datasets = {path for work in works if work.data and work.data.files for path in work.data.files.digests}
        covered = _covered(*dict.fromkeys(files for files in first.inputs if datasets.isdisjoint(files.digests)))
        before = {path: signature_of(path) for path in (*first.files.digests, *datasets)}
        folders = [each for each in first.env.get("PATH", "").split(":") if each.startswith("/") and "\0" not in each]
        build = first if isinstance(first, Build) else first.build
        title, search_path = build.title if build else "", ":".join(folders) or None
        subject = Subject(title, [*words], covered | datasets, datasets, search_path, before, time.time_ns())
        return ReadRecorder(subject, log or self._log, self._temporary)

    def note(self, works: Sequence[Work], watch: ReadRecorder, accesses: Collection[Access]) -> Reads:
        """Records what the accesses show, in place of any earlier result of the same log."""
        observation = self._reader.observation(watch.subject, accesses)
        observation.reads.unobserved |= watch.unobserved
        self._written.add(works[0], observation.written)
        for work in works:
            self._observations[work.key][watch] = observation
        return observation.reads

    def reuse_from_another_stage(self, run: Run) -> bool:
        """Reuses another stage's reads for a run that is not observed, such as one under ncu or the sanitizer.

        Returns whether such a stage has read the files as they are now.
        """
        names = self.earlier.get(self._job.reads_from.get(run.key, ""))
        if not names or (reads := self.changes.lists.get(names[0])) is None:
            return False
        taken = Observation(reads, {f"{self._root}/{name}": None for name in reads.missing})
        for name, digest in reads.files.items():
            path = f"{self._root}/{name}"
            taken.signatures[path] = signature_of(path)
            if digest_if_exists(path, self._digests) != digest:
                return False
        inputs = [run.files, *(run.data.inputs if run.data else ())]
        taken.covered = {path: signature_of(path) for files in inputs for path in files.digests}
        self._observations[run.key][names] = taken
        return True

    def edited_file(self, work: Work) -> str | None:
        """A file that has changed since the work's first process began, even if it was changed back; or None."""
        written = self._written.by(work)
        for observation in self._observations[work.key].values():
            known = observation.covered
            covered = ((path, known[path]) for files in work.inputs for path in files.digests if path in known)
            for path, signature in (*observation.signatures.items(), *covered):
                is_edited = signature_of(path) != signature
                if is_edited and not (signature != EDITED and is_in_any(os.path.relpath(path, self._root), written)):
                    return path
        return self._edited_since_the_check(work)

    def list_of(self, work: Work) -> str:
        """Stores the list of what the work read, and returns the list's name."""
        return self._stored(tuple(self._observations[work.key].values()), self._written.by(work))

    def _store(self, observations: tuple[Observation, ...], written: frozenset[str]) -> str:
        reads = _merged([each.reads for each in observations], written)
        note_unobserved(self._root, reads.unobserved)
        return self.changes.lists.add(reads)

    def _edited_since_the_check(self, work: Work) -> str | None:
        """A file that the work read with other content than its check did. A time and its check must be of the same."""
        names = self.earlier.get(self._job.checked_by.get(work.key, ""))
        if not names or not (checked := self.changes.lists.get(names[0])):
            return None
        own = self.changes.lists.get(self.list_of(work)) or checked
        differing = (name for name, digest in own.files.items() if checked.files.get(name, digest) != digest)
        return next((f"{self._root}/{name}" for name in differing), None)


class _WrittenFiles:
    """The files that each program has written into the project in this sweep, in any stage.

    They do not count as its inputs, since they may be its own cache.
    """

    def __init__(self, root: Path) -> None:
        self._folder = root / layout.JOBS / "written"
        self._known: dict[tuple[str, str | None], tuple[Path, int, frozenset[str]]] = {}

    def add(self, work: Work, names: set[str]) -> None:
        if names and (new := names - self.by(work)):
            self._folder.mkdir(exist_ok=True)
            with self._known[_program_of(work)][0].open("ab", buffering=0) as file:
                file.write(b"".join(os.fsencode(name) + b"\0" for name in new))

    def by(self, work: Work) -> frozenset[str]:
        program = _program_of(work)
        path, size, names = self._known.get(program) or (self._folder / digest_value(program), 0, frozenset())
        if os.access(path, os.F_OK) and path.stat().st_size != size:
            size, names = len(content := path.read_bytes()), frozenset(os.fsdecode(content).split("\0")[:-1])
        self._known[program] = path, size, names
        return names


def _program_of(work: Work) -> tuple[str, str | None]:
    return (work.key, None) if isinstance(work, Build) else (work.files.digest, work.build.key if work.build else None)


@lru_cache(maxsize=64)
def _covered(*inputs: Files) -> frozenset[str]:
    return frozenset(path for files in inputs for path in files.digests)


@lru_cache(maxsize=64)
def _on_path(program: str, search_path: str | None) -> str | None:
    return shutil.which(program, path=search_path)


def _merged(lists: Sequence[Reads], written: Collection[str]) -> Reads:
    merged = Reads()
    for reads in lists:
        merged.files |= {name: digest for name, digest in reads.files.items() if not is_in_any(name, written)}
        merged.links |= reads.links
        merged.folders |= reads.folders
        merged.unobserved |= reads.unobserved
    found, missing = ({name for reads in lists for name in getattr(reads, part)} for part in ("found", "missing"))
    merged.found = sorted(name for name in found - merged.files.keys() if not is_in_any(name, written))
    merged.missing = sorted(name for name in missing if not is_in_any(name, written))
    merged.modules = sorted({module for reads in lists for module in reads.modules})
    merged.tools = sorted({tool for reads in lists for tool in reads.tools}, key=str)
    return merged
