"""A progress bar, drawn only where standard error is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from monitor.progress import Progress, no_progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A callback that draws the bar. The bar is gone when the block ends."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:

        def show(step: str, share: float | None, detail: str) -> None:
            if bar.tasks and bar.tasks[0].description != step:
                bar.remove_task(bar.task_ids[0])
            if not bar.tasks:
                bar.add_task(step, total=None if share is None else 1.0, detail=detail)
            bar.update(bar.task_ids[0], completed=share, detail=detail)

        yield show
