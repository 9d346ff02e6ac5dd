"""The adjusted counts: distribution matching on one number per class."""

from monitor.quantifiers.matching import Matching


class AC(Matching):
    """Adjusted count, or BBSE: (count − fpr) / (tpr − fpr), kept in [0, 1] (Forman, 2008).

    With more classes, least squares on the confusion matrix.

    >>> AC().fit([0.1, 0.2, 0.3, 0.6, 0.7, 0.9], [0, 0, 0, 0, 1, 1]).predict([0.1] * 3 + [0.9] * 5)
    array([0.5, 0.5])
    """

    def _method(self) -> tuple[str, str, int]:
        return "predictions", "l2", 1


class PAC(Matching):
    """Probabilistic adjusted count, or SMM: AC on mean scores (Bella et al., 2010).

    >>> PAC().fit([0.1, 0.3, 0.7, 0.9], [0, 0, 1, 1]).predict([0.3, 0.4])
    array([0.75, 0.25])
    """

    def _method(self) -> tuple[str, str, int]:
        return "means", "l2", 1
