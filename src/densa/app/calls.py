"""All that the page can ask for: each method of `Calls` takes JSON, and gives JSON or a file."""

import threading
from collections import OrderedDict
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path

from pydantic import NonNegativeInt, validate_call

from densa.app import code, commands, one_row, playground
from densa.app.files import MAX_UPLOAD_BYTES, TOO_LARGE, File, Files, folder_of, safe_name
from densa.app.jobs import Job, Json
from densa.app.playground import Playground, Settings, Weight
from densa.app.tables import Reading, describe, match, sheet_names
from densa.errors import DensaError
from densa.io.files import is_model
from densa.model.file import save_model

_MOST_TABS = 64


class Calls:
    """They run on threads, side by side."""

    def __init__(self, data: File | None, runner: commands.Commands) -> None:
        self._files, self._runner = Files(), runner
        self._data = data and self._files.add(data)
        samples = "sample:churn", "sample:wdbc"
        self._samples = [self._files.add(File(name, source=name)) for name in samples]
        self._tabs: OrderedDict[str, Playground] = OrderedDict()
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.kill()

    def start(self) -> Json:
        limits = {"layers": playground.MAX_LAYERS, "units": playground.MAX_UNITS}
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
    def match(self, model: str, reading: Reading, like: Reading | None = None) -> Json:
        columns = one_row.model_in(self._files[model]).labelled_columns
        return match(self._files[reading.file], reading, like, columns)

    @validate_call
    def begin(self, key: str, task: commands.Name, reading: Reading, model: str = "") -> Json:
        """The page chooses the `key`, so a request that is repeated begins one job."""
        inputs = [self._files[own] for own in (model, reading.file) if own]
        work = partial(commands.run, self._runner, task, inputs, reading)
        with self._lock:
            if key not in self._jobs:
                self._jobs[key] = Job(work, inputs, self._files, keeps_best=task == "train")
        return {}

    @validate_call
    def job(self, key: str, stop: bool = False) -> Json:
        if key not in self._jobs:
            raise DensaError("densa app knows of no such job. Start it again.")
        if stop:
            self._jobs[key].stop()
        return self._jobs[key].next_status()

    @validate_call
    def model(self, model: str) -> Json:
        return one_row.describe_model(self._files[model])

    @validate_call
    def row(self, model: str, reading: Reading, number: NonNegativeInt) -> Json:
        return one_row.table_row(self._files[model], self._files[reading.file], reading, number)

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
            own.live.assign(dict([assign]))
        done = own.step(step) if step is not None else own.train(epochs)
        answer = {
            "scene": None if before and own.scene is before.scene else own.scene,
            "frame": own.frame(),
            "trace": None if follow is None else own.trace(follow),
            **done,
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
    with file.on_disk() as source, suppress(OSError):  # A sample, a folder or a pattern.
        holds_model, sheets = is_model(Path(source)), sheet_names(source)
    return {"id": file.id, "name": file.name, "is_model": holds_model, "sheets": sheets}
