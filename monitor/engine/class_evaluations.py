"""A multi-label monitor's evaluation: that of each class in turn."""

from collections.abc import Sequence

from monitor.engine.evaluation import Evaluation
from monitor.errors import UnavailableError
from monitor.progress import Progress, no_progress


class ClassEvaluations:
    """To whoever runs it, it is one `Evaluation`."""

    def __init__(self, evaluations: Sequence[Evaluation]) -> None:
        self._evaluations = evaluations
        self._running = 0

    @property
    def progress(self) -> float | None:
        running = self._running
        own = self._evaluations[running].progress
        return None if own is None else (running + own) / len(self._evaluations)

    @property
    def last_progress(self) -> float:
        return max(each.last_progress for each in self._evaluations)

    def run(self, wait: bool = False, progress: Progress = no_progress) -> int | None:
        """The most windows that a class wrote, or None if another process is evaluating.

        A class that fails does not hold up the others. Its error is raised at the end.
        """
        written, errors = 0, []

        def report(step: str, share: float | None, detail: str) -> None:
            progress(step, self.progress, detail)

        for index, evaluation in enumerate(self._evaluations):
            self._running = index
            try:
                # They share a lock. Whoever has begun waits for it, so that no class is left out.
                own = evaluation.run(wait or index > 0, report)
            except UnavailableError:
                raise
            except Exception as error:
                errors.append(error)
                continue
            if own is None:
                return None
            written = max(written, own)
        if errors:
            raise errors[0]
        return written
