"""All that the page can ask for: each method of `Calls` takes JSON, and gives JSON or a file."""

import secrets
import threading
from collections import OrderedDict
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Literal

from pydantic import NonNegativeInt, validate_call

from densa.app import code, one_row, playground, tasks
from densa.app.files import MAX_UPLOAD_BYTES, TOO_LARGE, File, Files, folder_of, safe_name
from densa.app.jobs import Job, Json, Task
from densa.app.playground import Playground, Settings, Weight
from densa.app.tables import Reading, describe, sheet_names
from densa.errors import DensaError
from densa.io.files import is_model
from densa.model.file import save_model

_MOST_TABS, _MOST_RUNNING = 64, 4


class Calls:
    """They run on threads, side by side."""

    def __init__(self, data: File | None) -> None:
        self._files = Files()
        self._data = data and self._files.add(data)
        self._samples = [
            self._files.add(File(s, source=s)) for s in ("sample:churn", "sample:wdbc")
        ]
        self._tabs: OrderedDict[str, Playground] = OrderedDict()
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.kill()

    def start(self) -> Json:
        limits = {"classes": playground.MAX_CLASSES, "units": playground.MAX_UNITS}
        return {
            "data": self._data and _summary(self._data),
            "samples": [{"id": file.id, "name": file.name} for file in self._samples],
            "limits": limits | {"upload": MAX_UPLOAD_BYTES, "too_large": TOO_LARGE},
        }

    def upload(self, name: str, content: bytes) -> Json:
        return _summary(self._files.add(File(safe_name(name), content)))

    def download(self, file: str) -> File:
        if (found := self._files[file]).source is not None:
            raise DensaError("only what the app holds can be downloaded.")
        return found

    @validate_call
    def read(self, reading: Reading) -> Json:
        file = self._files[reading.file]
        return describe(file, reading) | code.for_reading(file, reading)

    @validate_call
    def begin(
        self,
        task: Literal["train", "compare", "fill", "predict"],
        reading: Reading,
        model: str = "",
    ) -> Json:
        inputs, work = [self._files[reading.file]], getattr(tasks, task)
        if task == "predict":
            inputs.insert(0, self._files[model])
        bound: Task = partial(work, *inputs, reading.options if model else reading)
        with self._lock:
            if sum("running" in job.status for job in self._jobs.values()) >= _MOST_RUNNING:
                raise DensaError(f"{_MOST_RUNNING} jobs are running. Wait for one, or stop it.")
            key = secrets.token_hex(8)
            self._jobs[key] = Job(bound, inputs, self._files, keeps_best=task == "train")
        return {"id": key}

    @validate_call
    def job(self, key: str, stop: bool = False) -> Json:
        if key not in self._jobs:
            raise DensaError("densa app knows of no such job. Start it again.")
        if stop:
            self._jobs[key].stop()
        return dict(self._jobs[key].status)

    @validate_call
    def model(self, model: str) -> Json:
        return one_row.describe_model(self._files[model])

    @validate_call
    def row(self, model: str, reading: Reading, number: NonNegativeInt) -> Json:
        files = self._files[model], self._files[reading.file]
        return one_row.table_row(*files, reading.options, number)

    @validate_call
    def answer(self, model: str, values: dict[str, str | float | None]) -> Json:
        return one_row.answer(self._files[model], values)

    @validate_call
    def reasons(self, model: str, values: dict[str, str | float | None]) -> Json:
        return one_row.reasons(self._files[model], values)

    @validate_call
    def play(
        self,
        tab: str,
        settings: Settings,
        resume: str | None = None,
        reset: bool = False,
        epochs: NonNegativeInt = 0,
        step: NonNegativeInt | None = None,
        assign: tuple[NonNegativeInt, Weight] | None = None,
        follow: NonNegativeInt | None = None,
    ) -> Json:
        """Bring a tab's playground up to its settings, do what is asked, and give the next frame.

        A page that was reloaded or duplicated `resume`s a copy of the playground that it had.
        """
        before = own = self._tabs.get(tab)
        if own is None and (earlier := self._tabs.get(resume or "")):
            own = copy(earlier)
            own.live = earlier.live.copy()
        own = (own or Playground()).changed(settings, self._files, reset)
        if assign is not None:
            own.live.assign(assign[0], [assign[1]])
        stopped = own.train(epochs) if epochs else None if step is None else own.step(step)
        answer = {
            "scene": None if before and own.scene is before.scene else own.scene,
            "frame": own.frame(),
            "trace": None if follow is None else own.trace(follow),
            "stopped": stopped,
        }
        with self._lock:
            self._tabs[tab] = own
            self._tabs.move_to_end(tab)
            if len(self._tabs) > _MOST_TABS:
                self._tabs.popitem(last=False)
        return answer

    def network(self, tab: str) -> File:
        if tab not in self._tabs:
            raise DensaError("densa app no longer holds this network. Reload the page.")
        with folder_of() as folder:
            save_model(self._tabs[tab].live.copy().model, path := folder / "playground.densa")
            return File(path.name, path.read_bytes())


def _summary(file: File) -> Json:
    holds_model, sheets = False, []
    with folder_of(file) as folder, suppress(OSError):  # A sample, a folder or a pattern.
        path = folder / (file.source or file.name)
        holds_model, sheets = is_model(path), sheet_names(path)
    return {"id": file.id, "name": file.name, "is_model": holds_model, "sheets": sheets}
