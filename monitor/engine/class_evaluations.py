"""A multi-label monitor's evaluation: that of each class in turn."""

from collections.abc import Sequence

from monitor.engine.evaluation import Evaluation
from monitor.errors import UnavailableError
from monitor.progress import Progress, no_progress


class ClassEvaluations:
    """To whoever runs it, it is one `Evaluation`."""

    def __init__(self, evaluations: Sequence[Evaluation]) -> None:
        self._evaluations = evaluations
        self._running = 0  # Between runs, the class with which the next one begins.
        self._done = 0

    @property
    def progress(self) -> float | None:
        done, own = self._done, self._evaluations[self._running].progress
        return None if own is None else (done + own) / len(self._evaluations)

    @property
    def last_progress(self) -> float:
        return max(each.last_progress for each in self._evaluations)

    def run(self, wait: bool = False, progress: Progress = no_progress) -> int | None:
        """The most windows that a class wrote, or None if another process is evaluating.

        A class that fails does not hold up the others. Its error is raised at the end.
        The classes share a lock, which another process may take between two of them. The next
        run then goes on from there, so that no class is left out.
        """
        written: int | None = 0
        errors = []

        def report(step: str, share: float | None, detail: str) -> None:
            progress(step, self.progress, detail)

        for done in range(len(self._evaluations)):
            self._done = done
            try:
                own = self._evaluations[self._running].run(wait, report)
            except UnavailableError:
                raise
            except Exception as error:
                errors.append(error)
                own = 0
            if own is None:
                written = None
                break
            written = max(written or 0, own)
            self._running = (self._running + 1) % len(self._evaluations)
        if errors:
            raise errors[0]
        return written
