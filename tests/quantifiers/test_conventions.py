"""scikit-learn's conventions: column names, `score`, and weights in a pipeline."""

import numpy as np
import polars as pl
import pytest
import sklearn
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from monitor.errors import UserError
from monitor.quantifiers import PAC, PCC

RANDOM = np.random.default_rng(0)
Y = np.repeat([0, 1, 2], [150, 60, 30])
X = softmax(RANDOM.normal(2 * np.eye(3)[Y]), axis=1)
WEIGHTS = np.where(Y == 2, 8.0, 1.0)
NAMES = ["proba_neg", "proba_neu", "proba_pos"]
FRAME = pl.DataFrame(X, NAMES)


def test_columns_in_another_order_are_not_read_by_position():
    q = PAC().fit(FRAME, Y)
    assert (q.n_features_in_, q.feature_names_in_.tolist()) == (3, NAMES)
    assert q.predict(FRAME[NAMES[::-1]]) == pytest.approx([150 / 240, 60 / 240, 30 / 240])


def test_columns_that_were_not_fitted_on_are_not_taken_silently():
    q = PAC().fit(FRAME, Y)
    with pytest.raises(UserError, match=r"feature names should match.*'other'"):
        q.predict(FRAME.rename({"proba_neg": "other"}))
    for unknown in (X, FRAME.rename(str.upper)):
        with pytest.warns(UserWarning, match="by position") as caught:
            assert q.predict(unknown) == pytest.approx(q.predict(FRAME))
        assert caught[0].filename == __file__


def test_of_two_columns_only_the_second_class_s_may_come_alone():
    pair = pl.DataFrame({"p_True": X[:, 0], "p_False": 1 - X[:, 0]})
    q = PAC().fit(pair, Y == 0)
    assert q.predict(pair[["p_True"]]) == pytest.approx(q.predict(pair))
    with pytest.raises(UserError, match="feature names should match"):
        q.predict(pair[["p_False"]])


def test_a_second_fit_forgets_the_names_of_the_first():
    q = PAC().fit(FRAME, Y).fit(X[:, 0].tolist(), Y == 0)
    assert q.n_features_in_ == 1
    assert not hasattr(q, "feature_names_in_")


def test_score_is_minus_the_mean_absolute_error():
    q = PCC().fit(X, Y)
    assert q.score([[0.5, 0.5, 0], [0.5, 0.5, 0]], [0, 2], [3, 1]) == pytest.approx(-1 / 3)
    pac, pcc = (cross_val_score(each, X, Y, cv=StratifiedKFold()) for each in (PAC(), PCC()))
    assert pac.mean() > pcc.mean()
    with pytest.raises(UserError, match="label 7"):
        q.score(X[:2], [0, 7])


def pipeline():
    return make_pipeline(StandardScaler(), LogisticRegression())


@pytest.mark.parametrize("searched", [False, True])
def test_weights_reach_the_last_step_of_a_pipeline(searched):
    learner = GridSearchCV(pipeline(), {}, cv=2) if searched else pipeline()
    q = PAC(learner).fit(FRAME, Y, WEIGHTS, cv=2)
    by_hand = pipeline().fit(FRAME, Y, logisticregression__sample_weight=WEIGHTS)
    assert q.learner_.predict_proba(FRAME) == pytest.approx(by_hand.predict_proba(FRAME))
    assert q.feature_names_in_.tolist() == NAMES


def test_weights_follow_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        learner = pipeline()
        for step in learner:
            step.set_fit_request(sample_weight=True)
        trained = PAC(learner).fit(X, Y, WEIGHTS, cv=2).learner_
        assert trained[-1].coef_ == pytest.approx(
            clone(learner).fit(X, Y, sample_weight=WEIGHTS)[-1].coef_
        )


def test_a_quantifier_at_the_end_of_a_pipeline_gets_weights():
    whole = make_pipeline(StandardScaler(), PCC(LogisticRegression()))
    whole.fit(X, Y, pcc__sample_weight=WEIGHTS)
    assert whole.predict(X, sample_weight=WEIGHTS)[2] == pytest.approx(240 / 450, abs=0.01)
    assert whole.score(X, Y, sample_weight=WEIGHTS) > -0.01


def test_a_learner_that_takes_no_weights_is_trained_without_and_says_so():
    q = PAC(make_pipeline(KNeighborsClassifier())).fit(X, Y, WEIGHTS, cv=2)
    assert any("takes no sample_weight" in warning for warning in q.warnings_)
