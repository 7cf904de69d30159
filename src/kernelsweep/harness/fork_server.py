"""The fork server: imports some modules once, then starts each Python process that a job asks for as a fork of itself.

    python fork_server.py LISTENER SETTINGS

The user's interpreter runs it as a script, so it imports only the standard library. It ends when its stdin closes.

A client connects, and sends the path of a request with the descriptors for stdout and stderr. The server forks a
supervisor, which forks the program, and which kills all that the program started once it ends or the client hangs up.
The client receives `started PID`, then `waiting` each time that the program waits for its turn, then `exited CODE`.
A program may send `done` just before it exits with 0, since ending a CUDA context takes a while.
"""

import builtins
import ctypes
import gc
import json
import os
import random
import runpy
import select
import signal
import socket
import sys
import time
import traceback
import types
import warnings
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from typing import Any

# Set in a process that is to wait for its turn: the descriptor on which it does so.
TURN_VARIABLE = "KERNELSWEEP_TURN"
STARTED, WAITING, DONE, EXITED, REFUSED = b"started", b"waiting", b"done", b"exited", b"refused"

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_CUDA_ERROR_NOT_INITIALIZED = 3
OBSERVER_LOG = "KERNELSWEEP_OBSERVER_LOG"


def main() -> None:
    listener, settings = socket.socket(fileno=int(sys.argv[1])), json.loads(sys.argv[2])
    sys.path[: not getattr(sys.flags, "safe_path", False)] = [settings["import_path"]]
    sys.argv[1:] = []
    before, unseeded = dict(os.environ), random.getstate()
    # Asking whether CUDA is available, as some modules do on import, would otherwise initialise it.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    problem = _preload(settings["modules"], settings["optional_modules"])
    set_by_imports = {name: value for name, value in os.environ.items() if before.get(name) != value}
    seeded = None if random.getstate() == unseeded else random.getstate()
    sys.stdout.flush()
    # A collection in a fork would touch, and so copy, every object of these modules.
    gc.freeze()
    if not (connection := _accept_and_fork(listener, problem)):
        _remove_own_files(settings["path"])
        os._exit(0)
    path, (stdout, stderr), *_ = socket.recv_fds(connection, 1 << 16, 2)
    with open(path, "rb") as file:
        request = json.load(file)
    _supervise(connection)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, stream in ((stdout, 1), (stderr, 2)):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    turn = {TURN_VARIABLE: str(connection.detach())} if request["takes_turns"] else {}
    connection.close()
    _become(request["cwd"], request["env"] | set_by_imports | turn)
    _seed_anew(seeded)
    _run(request["arguments"])


def _preload(modules: list[str], optional: list[str]) -> str | None:
    """Imports the modules, and returns why no process can be forked, if there is a reason."""
    for name in (*optional, *modules):
        try:
            import_module(name)
        except Exception as error:
            # The program will meet the same error itself, and may expect it.
            if name in modules:
                return f"preload: importing {name} raised {type(error).__name__}: {error}"
        if _has_initialised_cuda():
            remedy = "Leave it out of the list" if name in modules else "Set preload: false"
            return f"preload: importing {name} initialises CUDA, which a fork could then not use. {remedy}"
    # Triton hashes its whole installation before it looks for a compiled kernel.
    for module in filter(None, map(sys.modules.get, ("triton.runtime.cache", "triton.compiler.compiler"))):
        getattr(module, "triton_key", int)()
    return None


def _has_initialised_cuda() -> bool:
    with suppress(OSError):
        count = ctypes.byref(ctypes.c_int())
        return bool(ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD).cuDeviceGetCount(count) != _CUDA_ERROR_NOT_INITIALIZED)
    return False


def _accept_and_fork(listener: socket.socket, problem: str | None) -> socket.socket | None:
    """Returns None once stdin closes, and in each fork the connection of the client that it is for."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while 0 not in select.select([listener.fileno(), 0], [], [])[0]:
        connection, _ = listener.accept()
        with suppress(OSError):
            # An empty request only asks whether the imports are done.
            if connection.recv(1, socket.MSG_PEEK):
                if not problem and not _fork():
                    listener.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    return connection
                if problem:
                    connection.recv(1)
                    connection.send(b"%b %b" % (REFUSED, problem[:1000].encode(errors="replace")))
        connection.close()
    return None


def _remove_own_files(socket_path: str) -> None:
    """Cleans up for an owner that was killed. The last server removes the folder."""
    with suppress(OSError):
        for suffix in ("", ".log", ".reads"):
            os.unlink(socket_path + suffix)
        os.rmdir(os.path.dirname(socket_path))


def _fork() -> int:
    # Python warns of the idle threads that the libraries have started.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _supervise(connection: socket.socket) -> None:
    """Forks the program, and returns only in it. The parent reports its end, and leaves none of its children."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    ended, announce = os.pipe()
    if not (program := _fork()):
        os.setsid()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.close(ended)
        os.close(announce)
        connection.send(b"%b %d" % (STARTED, os.getpid()))
        return
    os.set_blocking(announce, False)
    signal.set_wakeup_fd(announce, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    poller, code = select.poll(), None
    poller.register(connection, select.POLLRDHUP)
    poller.register(ended, select.POLLIN)
    while code is None:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == program:
            code = os.waitstatus_to_exitcode(status)
        elif not pid and dict(poller.poll()).keys() != {ended}:
            code = -signal.SIGKILL
        elif not pid:
            os.read(ended, 1 << 10)
    _kill_descendants(program)
    with suppress(OSError):
        connection.send(b"%b %d" % (EXITED, code))
    os._exit(0)


def _kill_descendants(program: int) -> None:
    """Kills the program's process group, and then each orphan that this process inherits, until none is left."""
    with suppress(OSError):
        os.killpg(program, signal.SIGKILL)
    deadline = time.monotonic() + 10
    with suppress(OSError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                with open(f"/proc/self/task/{os.getpid()}/children") as children:
                    for pid in children.read().split():
                        os.kill(int(pid), signal.SIGKILL)
                time.sleep(0.001)


def _become(cwd: str, env: dict[str, str]) -> None:
    """Takes on the folder, environment and module path of a new process."""
    log, known = os.environ.get(OBSERVER_LOG), {*os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[1:1] = [folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder not in {*known, ""}]
    if log and OBSERVER_LOG in env:
        # What the imports read is part of what this process depends on.
        with open(log, "rb") as imported:
            entries = imported.read().split(b"\0")[:-1]
        own = os.fsencode(log), os.fsencode(sys.argv[0])
        descriptor = os.open(env[OBSERVER_LOG], os.O_WRONLY | os.O_APPEND)
        os.write(descriptor, b"".join(entry + b"\0" for entry in entries if not entry.endswith(own)))
        os.close(descriptor)
        ctypes.CDLL(None).kernelsweep_restart_observer()


def _seed_anew(seeded: Any) -> None:
    """Gives the global random generators new seeds, as a new process has, unless an imported module has chosen one."""
    # Python has seeded its own at the fork.
    if seeded:
        random.setstate(seeded)
    if (numpy := sys.modules.get("numpy.random")) and numpy.mtrand._rand._bit_generator._seed_seq:
        numpy.seed()
    if (torch := sys.modules.get("torch")) and torch.initial_seed() >= 2**32:
        torch.default_generator.seed()


def _run(arguments: list[str]) -> None:
    """Runs what follows the interpreter's own options on a command line: a script, -m MODULE or -c CODE."""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    first, *rest = arguments
    if first in ("-m", "-c"):
        sys.path[0], sys.argv[:] = os.getcwd() if first == "-m" else "", [first, *rest[1:]]
    else:
        sys.path[0], sys.argv[:] = os.path.dirname(os.path.realpath(first)), arguments
        module.__file__ = os.path.abspath(first)
    try:
        if first == "-m":
            runpy._run_module_as_main(rest[0])  # type: ignore[attr-defined]
        else:
            path = vars(module).get("__file__", "<string>")
            source = rest[0] if first == "-c" else SourceFileLoader("__main__", path).get_data(path)
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception:
        traceback.print_exc()
        sys.exit(1)


def _prctl(option: int, value: Any) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


if __name__ == "__main__":
    main()
