"""Runs a job's processes, and sends their output to GitHub with each heartbeat."""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress


class Failed(Exception):
    """Why a step or the job's set-up failed."""


def say(text):
    """Writes to the pod's log."""
    print(text, flush=True)


class StopSignal:
    """Notes a signal without taking a lock, which a signal handler must not do."""

    def __init__(self, *signals):
        self.received = False
        for each in signals:
            signal.signal(each, lambda *_: setattr(self, "received", True))

    def wait(self, seconds):
        deadline = time.monotonic() + seconds
        while not self.received and time.monotonic() < deadline:
            time.sleep(0.1)


class Console:
    def __init__(self, client, job_id, stop):
        self._client, self._path, self._stop = client, f"jobs/{job_id}", stop
        self._lines, self._sent, self._secrets = [], 0, []
        self._ended_by_github, self._closed = False, threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    @property
    def cancelled(self):
        return self._stop.received or self._ended_by_github

    def write(self, line):
        if line.startswith("::add-mask::"):
            self._secrets += filter(None, [line.removeprefix("::add-mask::").strip()])
            return
        for secret in self._secrets:
            line = line.replace(secret, "***")
        (say if line.startswith("::debug::") else self._lines.append)(line)

    def announce(self, line):
        """Writes to both the job's log and the pod's."""
        say(line)
        self.write(line)

    def execute(self, command, *, env=None, cwd=None, stdin="", check=True):
        """Returns the lines of standard output. Cancelling the job stops the command, unless it began afterwards."""
        cleaning_up, output, pipe = self.cancelled, [], subprocess.PIPE
        env = {"CI": "true", **os.environ, "GITHUB_ACTIONS": "true", **(env or {})}
        process = subprocess.Popen(
            command, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, errors="replace", start_new_session=True
        )
        streams = ((process.stdout, output), (process.stderr, []))
        readers = [threading.Thread(target=self._read, args=each, daemon=True) for each in streams]
        for reader in readers:
            reader.start()
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(stdin)
        while process.poll() is None:
            if self.cancelled and not cleaning_up:
                _interrupt(process)
                raise Failed("The job was cancelled.")
            time.sleep(0.05)
        for reader in readers:
            reader.join(2.5)  # A background process may keep the pipe open.
        if check and process.returncode:
            raise Failed(f"{os.path.basename(command[0])} ended with exit code {process.returncode}.")
        return output

    def close(self, conclusion):
        self._closed.set()
        self._heart.join()
        for _ in range(10):
            if self._report(conclusion):
                return
            time.sleep(1)

    def _read(self, stream, lines):
        for line in stream:
            lines.append(line.rstrip("\r\n"))
            self.write(lines[-1])

    def _beat(self):
        while not self._closed.wait(0.5):
            self._report(None)

    def _report(self, conclusion):
        """Returns whether GitHub answered."""
        lines = self._lines[self._sent :]
        try:
            self._client.call(self._path, {"offset": self._sent, "lines": lines, "conclusion": conclusion})
            self._sent += len(lines)
        except OSError as error:
            say(f"Cannot report to GitHub: {error}")
            return False
        except Exception:  # GitHub refuses: the job or the runner is gone.
            self._ended_by_github = True
        return True


def _interrupt(process):
    for each, patience in ((signal.SIGINT, 7.5), (signal.SIGTERM, 2.5), (signal.SIGKILL, 5)):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, each)
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience)
            return
