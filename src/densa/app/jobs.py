"""Run a long task in a process of its own, where it cannot slow the page or mix its findings."""

import multiprocessing
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from densa.app.files import File, Files, folder_of
from densa.app.messages import error_for_page, for_page
from densa.errors import DensaError
from densa.findings import muted
from densa.wording import worded_for

Json = dict[str, Any]
# Called with the share done.
Progress = Callable[[float], None]
# It works in a folder that holds its inputs. Its result's "files" name what it wrote there.
Task = Callable[[Progress], Json]

_SECONDS_BETWEEN_REPORTS = 0.1
_STOPPED = {"error": error_for_page("Stopped before there was a result.")}
_DIED = {"error": error_for_page("The work ended early, perhaps for lack of memory or disk space.")}
_TURNS = threading.Semaphore(4)


class Job:
    """Stopping one that `keeps_best` acts as Ctrl-C does on a fit. Any other just ends."""

    def __init__(self, task: Task, inputs: Sequence[File], files: Files, keeps_best: bool) -> None:
        self.status: Json = {"running": True, "done": 0}
        self._keeps_best, self._is_stopping, self._is_killed = keeps_best, False, False
        self._thread = threading.Thread(target=self._run, args=(task, inputs, files))
        self._pipe, self._far_end = multiprocessing.Pipe()
        self._thread.start()

    def next_status(self) -> Json:
        """The result as soon as there is one, or after a moment the progress."""
        self._thread.join(2 * _SECONDS_BETWEEN_REPORTS)
        return dict(self.status)

    def stop(self) -> None:
        if self._is_stopping:  # A second Ctrl-C would lose the model.
            return
        self._is_stopping = True
        if self._keeps_best and self.status.get("done"):
            with suppress(OSError):  # It has ended already.
                self._pipe.send("stop")
        else:
            self._is_killed = True

    def kill(self) -> None:
        self._is_killed = True
        self._thread.join()

    def _run(self, task: Task, inputs: Sequence[File], files: Files) -> None:
        result: Json = _DIED
        with _TURNS, suppress(OSError, EOFError), self._pipe, folder_of(*inputs) as folder:
            # Not forked: Polars would lose its threads.
            spawn = multiprocessing.get_context("spawn")
            process = spawn.Process(target=_work, args=(task, folder, self._far_end))
            with self._far_end:
                process.start()
            try:
                found = self._follow()
            finally:
                process.kill()
                process.join()
            for role, name in found.get("files", {}).items():
                file = files.add(File(name, (folder / name).read_bytes()))
                found["files"][role] = {"id": file.id, "name": name}
            result = found
        self.status = result

    def _follow(self) -> Json:
        while not self._is_killed:
            if self._pipe.poll(_SECONDS_BETWEEN_REPORTS):
                if "running" not in (message := self._pipe.recv()):
                    return message
                self.status = message
        return _STOPPED


class _Reporter:
    """A task's `Progress`, which members call from their threads."""

    def __init__(self, pipe: Any) -> None:
        self._pipe, self._lock = pipe, threading.Lock()
        self._began = self._last = 0.0

    def __call__(self, done: float) -> None:
        with self._lock:
            if (now := time.monotonic()) - self._last < _SECONDS_BETWEEN_REPORTS:
                return
            self._began, self._last = self._began or now, now
            left = (now - self._began) * (1 - done) / done if done and now > self._began else None
            self._pipe.send({"running": True, "done": done, "seconds_left": left})
            if self._pipe.poll() and self._pipe.recv():
                signal.raise_signal(signal.SIGINT)


def _work(task: Task, folder: Path, pipe: Any) -> None:
    import psutil

    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(psutil.AccessDenied):  # It is lower already.
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5))
    with worded_for("app"), muted() as findings:
        try:
            result = task(_Reporter(pipe))
        except DensaError as error:
            result = {"error": error_for_page(str(error))}
        except (KeyboardInterrupt, ConnectionError, EOFError, SystemExit):
            result = _STOPPED
    try:
        pipe.send(result | {"findings": for_page(findings)})
    except ConnectionError:  # The server was killed, and cannot remove the user's files.
        os.chdir(folder.parent)
        shutil.rmtree(folder, ignore_errors=True)
