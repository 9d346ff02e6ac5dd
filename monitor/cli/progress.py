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
        steps: list[str] = []

        def show(step: str, share: float | None, detail: str) -> None:
            if steps[-1:] != [step]:
                steps.append(step)
                for finished in bar.task_ids:
                    bar.remove_task(finished)
                bar.add_task(step, total=None if share is None else 1.0, detail=detail)
            bar.update(bar.task_ids[0], completed=share, detail=detail)

        yield show
