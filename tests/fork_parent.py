"""A process that has imported modules, and forks for each client: fork_parent.py LISTENER MODULE...

It imports when the first client comes, and ends when its standard input does.
"""

import atexit
import fcntl
import gc
import io
import marshal
import os
import re
import runpy
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib import import_module, invalidate_caches
from pathlib import Path

from fork_client import NUMBER_BYTES, REPOSITORY, parent_for, through_client

# Python and the preloaded modules read these only as they start.
_READ_AT_THE_START = ("PYTHON", "LANG", "LC_", "LD_", "TMPDIR", "HOME", "XDG_", "TZ", "MPL", "MATPLOTLIB", "SNAKEMAKE")
_SET_IN_THE_FORK = ("PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
_FILES_READ_AT_THE_START = re.compile(r"(site|user)customize|matplotlibrc|snakemake_.*")
_MOST_FILES = 64


class Request:
    """A client's command, and the state of its process."""

    def __init__(self, connection):
        message, received, _, _ = socket.recv_fds(connection, 1 << 20, _MOST_FILES)
        arguments, self.cwd, env, numbers, self.scope = marshal.loads(message)
        self.env = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
        self.files = dict(zip(numbers, received, strict=True))
        is_safe_path = arguments[0] == "-P"
        self.is_module = arguments[is_safe_path] == "-m"
        self.argv = [*arguments[is_safe_path + self.is_module :]]
        first = [] if is_safe_path else [self.cwd if self.is_module else os.path.dirname(self.argv[0])]
        self.added_path = first + _python_path(self.env, self.cwd)

    def can_be_forked(self):
        """Whether a new Python would import the same modules as this one has, with the same settings."""
        loaded = {name.partition(".")[0] for name in sys.modules} - {"__main__"}
        others = {name for folder in {*self.added_path} - {*sys.path} for name in _modules_in(folder)}
        return (
            _start_variables(self.env) == _start_variables(os.environ)
            and {*_python_path(os.environ, os.getcwd())} <= {*self.added_path}
            and not any(name in loaded or _FILES_READ_AT_THE_START.fullmatch(name) for name in others)
            and not Path(self.cwd, "matplotlibrc").exists()
        )

    def adopt(self):
        """Gives this process the client's state."""
        # Out of the way first, since one may have arrived under the number that another is to get.
        moved = {n: fcntl.fcntl(file, fcntl.F_DUPFD, max(self.files) + 1) for n, file in self.files.items()}
        for file in self.files.values():
            os.close(file)
        for number, file in moved.items():
            os.dup2(file, number)
            os.close(file)
        os.chdir(self.cwd)
        os.environ.clear()
        os.environ.update(self.env)
        sys.argv[:], sys.path[:] = self.argv, dict.fromkeys(self.added_path + sys.path)
        invalidate_caches()
        sys.dont_write_bytecode = bool(self.env.get("PYTHONDONTWRITEBYTECODE"))
        is_buffered = not self.env.get("PYTHONUNBUFFERED")
        sys.stdout = sys.__stdout__ = _reopened(sys.stdout, is_buffered)
        sys.stderr = sys.__stderr__ = _reopened(sys.stderr, is_buffered)


def _python_path(env, cwd):
    listed = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    return [os.path.normpath(os.path.join(cwd, folder)) for folder in listed]


def _modules_in(folder):
    files = [
        path.name.partition(".")[0] for pattern in ("*.py", "*.pyc", "*.so") for path in Path(folder).glob(pattern)
    ]
    return files + [path.parent.name for path in Path(folder).glob("*/__init__.py")]


def _start_variables(env):
    # Snakemake gives its jobs this variable, with the value that it has by default.
    env = {"TMPDIR": tempfile.gettempdir(), **env}
    return {k: v for k, v in env.items() if k.startswith(_READ_AT_THE_START) and k not in _SET_IN_THE_FORK}


def _reopened(stream, is_buffered):
    raw = io.FileIO(stream.fileno(), "w", closefd=False)
    by_line = is_buffered and (raw.isatty() or raw.fileno() == 2)
    binary = io.BufferedWriter(raw) if is_buffered else raw
    return io.TextIOWrapper(binary, stream.encoding, stream.errors, "\n", by_line, write_through=not is_buffered)


def _fork_jobs_too(sockets):
    """Sends kernelsweep's own Python commands through the client. Programs that it measures start as ever."""
    client, start, replace = through_client(sockets, "all"), subprocess.Popen.__init__, os.execv
    ours = rf"(-P )?(-m kernelsweep\.(stages|tuning) |{re.escape(REPOSITORY)}/scripts/)"
    in_a_rule = re.compile(rf"{re.escape(shlex.quote(sys.executable))}(?= {ours})")

    def redirected(command):
        if isinstance(command, str):
            return in_a_rule.sub(lambda _: shlex.join(client), command)
        is_ours = isinstance(command, list) and command[0] == sys.executable and parent_for(command[1:])
        return client + command[1:] if is_ours else command

    subprocess.Popen.__init__ = lambda self, args, *rest, **named: start(self, redirected(args), *rest, **named)
    os.execv = lambda program, command: replace(program, redirected(command))


def _run(request):
    """Runs the command, and ends as Python does, except that no time goes into freeing the modules."""
    status = 0
    try:
        if request.is_module:
            runpy.run_module(request.argv[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(request.argv[0], run_name="__main__")
    except SystemExit as ending:
        if not isinstance(status := ending.code or 0, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    for thread in threading.enumerate():
        # It would wake Snakemake's scheduler, which has ended, up to a second from now.
        if isinstance(thread, threading.Timer) and "JobScheduler" in repr(thread.function):
            thread.cancel()
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            status = 120
    os._exit(status)


def _answer(connection, number):
    with suppress(OSError):
        connection.send(number.to_bytes(NUMBER_BYTES, signed=True))


def _serve(connection, sockets):
    """Forks for a client, and passes signals one way and the exit status the other. The fork dies with its client."""
    if not (request := Request(connection)).can_be_forked():
        return _answer(connection, 0)
    if not (pid := os.fork()):
        connection.close()
        request.adopt()
        if request.scope == "all":
            _fork_jobs_too(sockets)
        _run(request)
    for file in request.files.values():
        os.close(file)
    _answer(connection, pid)
    is_reaped = threading.Lock()

    def forward_signals():
        with suppress(OSError):
            while number := connection.recv(1):
                with is_reaped:
                    os.kill(pid, number[0])
        with is_reaped:
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=forward_signals, daemon=True).start()
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    is_reaped.acquire()
    return _answer(connection, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _preload(modules):
    gc.disable()
    for name in modules:
        import_module(name)
    if "snakemake.cli" in modules:
        # This searches the module path for plugins, and remembers them.
        sys.modules["snakemake.cli"].get_argument_parser()
    # A collection in a fork would copy every page that these objects are on.
    gc.freeze()
    gc.enable()


def _has_a_client(listener):
    return sys.stdin not in select.select([sys.stdin, listener], [], [])[0]


def _main(listener, modules):
    sockets = os.path.dirname(listener.getsockname())
    if _has_a_client(listener):
        _preload(modules)
    while _has_a_client(listener):
        with listener.accept()[0] as connection:
            if not os.fork():
                listener.close()
                _serve(connection, sockets)
                os._exit(0)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


if __name__ == "__main__":
    # The tests' folder, whose modules must not hide those of a project.
    del sys.path[0]
    _main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
