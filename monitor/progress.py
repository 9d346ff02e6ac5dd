"""A progress bar, drawn only where standard error is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

Measure = Callable[[], tuple[float | None, str]]
"""Gives the share that is done, if known, and a few words. Called from the drawing thread."""


@contextmanager
def progress_bar(title: str, measure: Measure) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console, RenderableType
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    class Polling(Progress):
        def get_renderables(self) -> Iterable[RenderableType]:
            share, words = measure()
            for task in self.task_ids:
                self.update(task, completed=share, words=words)
            return super().get_renderables()

    with Polling(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[words]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        bar.add_task(title, total=1.0, words="")
        yield
