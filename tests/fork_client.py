"""Stands in for `python ARGUMENTS`: python -I -S fork_client.py SOCKETS all|first ARGUMENTS

It asks a preloaded parent for a fork, which gets its folder, environment and open files. It passes signals on, and ends
as the fork does. If no parent can serve, it becomes the real command. With `all`, the fork's jobs are forked too.

It imports only built-in modules, since its start is most of what a forked job costs.
"""

import _signal
import _socket
import marshal
import posix
import sys

REPOSITORY = __file__.rsplit("/", 2)[0]
PARENT_OF = {
    **dict.fromkeys(("snakemake", "kernelsweep.cli", "kernelsweep.cli.snakemake_process"), "sweep"),
    "kernelsweep.stages": "worker",
    "kernelsweep.tuning": "tuning",
    **{f"{REPOSITORY}/scripts/{name}.py": "parquet" for name in ("parse", "summarise")},
    **{f"{REPOSITORY}/scripts/{name}.py": "drawing" for name in ("plot", "table", "report")},
}
NUMBER_BYTES = 4


def parent_for(arguments):
    """The name of the parent that can run Python with these arguments, or None."""
    words = [word for word in arguments if word not in ("-P", "-m")]
    return "drawing" if words[:2] == ["kernelsweep.cli", "draw"] else PARENT_OF.get(words[0] if words else None)


def through_client(sockets, scope, arguments=()):
    return [sys.executable, "-I", "-S", __file__, sockets, scope, *arguments]


def _open_files():
    def is_inherited(number):
        try:
            return posix.get_inheritable(number)
        except OSError:
            return False

    return [number for number in map(int, posix.listdir("/proc/self/fd")) if is_inherited(number)]


def _receive_number(connection):
    if len(received := connection.recv(NUMBER_BYTES)) != NUMBER_BYTES:
        sys.exit("The tests' preloaded parent has died.")
    return int.from_bytes(received, signed=True)


def _main(sockets, scope, *arguments):
    files, pid = _open_files(), 0
    if parent := parent_for(arguments):
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        connection.connect(f"{sockets}/{parent}")
        request = marshal.dumps((arguments, posix.getcwd(), dict(posix.environ), files, scope))
        packed = b"".join(number.to_bytes(NUMBER_BYTES, sys.byteorder) for number in files)
        connection.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
        pid = _receive_number(connection)
    if not pid:
        posix.execv(sys.executable, [sys.executable, *arguments])
    # The parent sends the signal, since only it knows whether the pid is still the fork's.
    for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
        _signal.signal(number, lambda arrived, _: connection.send(bytes([arrived])))
    if (status := _receive_number(connection)) < 0:
        if status != -_signal.SIGKILL:
            _signal.signal(-status, _signal.SIG_DFL)
        _signal.raise_signal(-status)
    posix._exit(status)


if __name__ == "__main__":
    _main(*sys.argv[1:])
