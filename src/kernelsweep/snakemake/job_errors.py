"""Describes a failed job in a few lines: its rule, how it ended, and the end of each of its logs."""

import os
import re
import textwrap
import threading
from typing import Any

_MAX_LINES, _MAX_BYTES = 12, 4096
# One cause, such as a full disk, can fail every job.
_MAX_JOBS_WITH_LOGS = 3
_FAILED_COMMAND = re.compile(
    r"RuleException:\nCalledProcessError[^\n]*\nCommand '(?:set -euo pipefail;)?(?P<command>.*)' "
    r"(?:returned non-zero exit status (?P<code>\d+)|died with <Signals\.(?P<signal>\w+))",
    re.DOTALL,
)
_CLUSTER_ADVICE = re.compile(r"\s*For further error details see the cluster/cloud log.*")


class JobErrors:
    """Turns Snakemake's reports of failed jobs into short messages."""

    def __init__(self) -> None:
        self._count = 0
        # By thread, since Snakemake reports a failed command just before its job, and on the same one.
        self._commands: dict[int, re.Match[str]] = {}

    def keep_failed_command(self, message: str) -> bool:
        """Whether this is the message for a command that failed. If so, it becomes a part of its job's description."""
        if command := _FAILED_COMMAND.match(message):
            self._commands[threading.get_ident()] = command
        return bool(command)

    def describe(self, error: dict[str, Any]) -> str:
        """The message for one of Snakemake's `job_error` events."""
        self._count += 1
        command, logs = self._commands.pop(threading.get_ident(), None), [*map(str, error.get("log") or ())]
        ending = f" with {command['signal'] or 'exit code ' + command['code']}" if command else ""
        from_cluster = _CLUSTER_ADVICE.sub("", error.get("rule_msg") or "").strip()
        ends = {log: end for log in logs if (end := _end_of(log))}
        if self._count > _MAX_JOBS_WITH_LOGS:
            details = [from_cluster.partition("\n")[0], *(f"See {log}" for log in ends)]
        elif ends or from_cluster:
            details = [from_cluster, *(f"{log} ends:\n{textwrap.indent(end, '  ')}" for log, end in ends.items())]
        else:
            ran = (command["command"] if command else error.get("shellcmd") or "").strip()
            details = [ran and f"Its command: {ran}", *(f"{log} is empty or missing." for log in logs)]
        lines = [textwrap.indent(detail, "  ") for detail in details if detail]
        return "\n".join([f"kernelsweep: error: rule {error.get('rule_name')} failed{ending}.", *lines])


def _end_of(log: str) -> str:
    """The last lines of a log. Empty if it cannot be read."""
    try:
        with open(log, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _MAX_BYTES))
            return "\n".join(file.read().decode(errors="replace").rstrip().splitlines()[-_MAX_LINES:])
    except OSError:
        return ""
