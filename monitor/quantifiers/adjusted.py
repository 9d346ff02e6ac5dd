"""The adjusted counts: distribution matching on one number per class."""

from monitor.quantifiers.matching import Matching


class AC(Matching):
    """Adjusted count, or BBSE: the share of predictions, corrected by the reference's error rates.

    With two classes it is (share − fpr) / (tpr − fpr), kept in [0, 1]; with more, least squares on
    the confusion matrix. Forman, "Quantifying Counts and Costs via Classification" (2008).

    >>> fitted = AC().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.75, 0.25])
    """

    representation, distance = "predictions", "l2"


class PAC(Matching):
    """Probabilistic adjusted count, or SMM: `AC` on mean scores in place of predictions.

    Bella et al., "Quantification via Probability Estimators" (2010).

    >>> fitted = PAC().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.75, 0.25])
    """

    representation, distance = "means", "l2"
