"""A user's project in a temporary folder, run by real Snakemake."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import yaml

from forked import forked
from kernelsweep.plan.sweep import plan_sweep
from kernelsweep.store.records import encode, read_records

REPOSITORY = Path(__file__).parents[1]
PROGRAMS = REPOSITORY / "tests" / "programs"
DATA = REPOSITORY / "tests" / "data"
KERNELSWEEP = (sys.executable, "-m", "kernelsweep.cli")
AWKWARD = "my 'études' \"a:b\"; $(touch ran)!"
TIMES = ("time_ns", "ncu_time_ns", "trace_time_ns", "speedup", "verdict")


class Project:
    def __init__(self, folder, with_gpu=False, name="project"):
        self.root = folder / name
        self.root.mkdir()
        # Programs append a line here when they start. It is outside the project, and so in no key.
        self.starts = folder / "starts.log"
        self.sweep_log = folder / "sweep.log"
        self.env = {**os.environ, "STARTS": str(self.starts)}
        if not with_gpu:
            self.env["CUDA_VISIBLE_DEVICES"] = ""
        self.output = ""
        # Words before every command, such as those that enter a namespace.
        self.prefix = []
        # Tests of signals, crashes and real GPUs start each job as a user's sweep does.
        self.forks_jobs = not with_gpu

    def write(self, name, text, executable=False):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        if executable:
            path.chmod(0o755)
        return path

    def add_program(self, name):
        shutil.copy(PROGRAMS / name, self.root)

    def add_example(self, name):
        ignored = shutil.ignore_patterns("results", ".snakemake", "data")
        shutil.copytree(REPOSITORY / "examples" / name, self.root, ignore=ignored, dirs_exist_ok=True)

    def configure(self, config):
        self.write("config/config.yaml", config if isinstance(config, str) else yaml.dump(config, sort_keys=False))

    def plan(self, config=None):
        """The planned cells, without Snakemake and without running anything."""
        if config:
            self.configure(config)
        return plan_sweep(self.root).cells

    def edit_in_place(self, name, old, new):
        """Keeps the file's mtime, as `cp -p` or an unpacked archive would."""
        path = self.root / name
        before, text = path.stat(), path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def pretend_measured_with(self, tool, version):
        """Makes the stored results look like those of a machine with another driver, ncu or CPU."""
        self.edit_records(lambda record: record.tools.update({tool: version} if tool in record.tools else {}))

    def pretend_measured_without(self, tool):
        self.edit_records(lambda record: record.tools.pop(tool, None))

    def pretend_measured_on(self, **origin):
        self.edit_records(lambda record: record.origin.update(origin))

    def pretend_measured_without_reads(self):
        """As in store formats 1 and 2."""
        self.edit_records(lambda record: record.reads.clear())
        for folder in ("raw/reads", "builds"):
            shutil.rmtree(self.root / "results" / folder)

    def edit_records(self, edit):
        for path in (self.root / "results" / "raw").glob("*/*.jsonl"):
            records = list(read_records(path))
            for record in records:
                edit(record)
            path.write_bytes(b"".join(map(encode, records)))

    def snakemake_command(self, *arguments):
        snakefile = ["--snakefile", str(REPOSITORY / "Snakefile")]
        return [sys.executable, "-m", "snakemake", *snakefile, "--cores", "1", "results/summary.parquet", *arguments]

    def run(self, *arguments):
        """Runs the main job, and counts the processes that it started."""
        return self.count_starts(self.snakemake_command(*arguments))

    def kernelsweep(self, *arguments):
        return self.count_starts([*KERNELSWEEP, *arguments])

    def gate(self, *arguments):
        return self.call([*KERNELSWEEP, "gate", *arguments])

    @contextmanager
    def sweeping(self, until, arguments=(), terminal=None):
        """The main job in the background, from when a program logs the start `until`, or that function is true."""
        self.forks_jobs = False
        self.starts.write_text("")
        with self.sweep_log.open("wb") as log:
            command = [*self.prefix, *self.snakemake_command(*arguments)]
            streams = dict.fromkeys(("stdout", "stderr"), terminal or log)
            sweep = psutil.Popen(command, cwd=self.root, env=self.env, start_new_session=True, **streams)
        family = [sweep]
        try:
            while not (until() if callable(until) else until in self.starts.read_text()):
                assert sweep.poll() is None, self.sweep_log.read_text()
                time.sleep(0.02)
            family += sweep.children(recursive=True)
            yield sweep
        finally:
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(family, timeout=2)

    def processes(self, name=None):
        """All that its sweeps have started, wherever they have gone since."""
        everyone = [each for each in psutil.process_iter(["name", "environ"]) if name in (None, each.info["name"])]
        return [each for each in everyone if (each.info["environ"] or {}).get("STARTS") == str(self.starts)]

    def count_starts(self, command):
        self.starts.write_text("")
        assert self.call(command) == 0, self.output
        return Counter(self.starts.read_text().splitlines())

    def call(self, command):
        command = forked([*self.prefix, *command], with_jobs=self.forks_jobs)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        finished = subprocess.run(command, cwd=self.root, env=self.env, timeout=600, **streams)
        self.output = finished.stdout.decode(errors="replace")
        return finished.returncode

    @property
    def had_nothing_to_do(self):
        return "Nothing to be done" in self.output

    def table(self, name="summary"):
        return pq.read_table(self.root / "results" / f"{name}.parquet").to_pylist()

    def stored_with(self, text):
        """The files of the results that hold these bytes. Parquet is compressed, and so is read first."""

        def content(path):
            return str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()

        return [path.name for path in self.root.glob("results/**/*") if path.is_file() and text in content(path)]

    def row(self, **columns):
        rows = [row for row in self.table() if all(row[name] == value for name, value in columns.items())]
        assert len(rows) == 1, rows
        return rows[0]


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True).strip()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result


def has_no_time(row):
    return all(row[column] is None for column in TIMES)
