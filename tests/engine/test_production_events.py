"""Model versions, weights and bare predictions, through whole runs."""

from collections import Counter

import numpy as np
import pytest

from testkit.project import START, draw_scores, make_events

SPAM = "class = 'spam'"


def with_model(events, model):
    """The second model is as good as the first, but scores far higher."""
    power = 0.3 if model == "v2" else 1
    return [event | {"model": model, "score": event["score"] ** power} for event in events]


@pytest.fixture
def two_models(project):
    labels = np.arange(8000) % 2
    scores = draw_scores(labels, np.random.default_rng(1))
    rows = [{"label": ("ham", "spam")[y], "score": s} for y, s in zip(labels, scores, strict=True)]
    rows = with_model(rows[:4000], "v1") + with_model(rows[4000:], "v2")
    lines = "".join(f"{row['label']},{row['score']},{row['model']}\n" for row in rows)
    (project.folder / "reference.csv").write_text("label,score,model\n" + lines)
    project.configure(keys='reference_by = "model"')
    return project


def test_a_model_rolls_out_in_mid_window(two_models):
    events = make_events(10_000, 300)
    two_models.append(with_model(events[:3000], "v1") + with_model(events[3000:], "v2"))
    two_models.run_once()
    (row,) = two_models.history(SPAM)
    assert row["naive"] > 0.4
    assert row["prevalence"] == pytest.approx(0.2, abs=0.02)
    assert row["fit_pvalue"] > 0.001


def test_events_without_a_reference_widen_the_interval_then_end_the_estimate(two_models):
    def row_after(events, model):
        two_models.append(with_model(events, model))
        two_models.run_once()
        return two_models.query("SELECT * FROM estimates WHERE class_index = 1")[0]

    known = row_after(make_events(1900, 300), "v1")
    few = row_after(make_events(100, 300, seed=1), "v3")
    many = row_after(make_events(1000, 300, seed=2), "v3")
    width = known["upper"] - known["lower"]
    assert few["upper"] - few["lower"] == pytest.approx(0.95 * width + 0.05)
    assert "5.0% of the events have no reference (model = 'v3')" in few["note"]
    assert (many["events"], many["prevalence"]) == (3000, None)
    assert "'v3'" in many["note"]


def test_counted_weights_narrow_the_interval_and_sampling_weights_do_not(project):
    widths = {}
    # Real counts: rows that are merely repeated fail the fit check, and the estimate is hedged.
    counts = Counter(round(event["score"], 2) for event in make_events(10_000, 300))
    project.append({"ts": START, "score": score, "n": n} for score, n in counts.items())
    for kind in ("count", "sampling"):
        project.database = f"sqlite:///{kind}.db"
        project.configure(keys=f'fields = {{ weight = "n" }}\nweight_kind = "{kind}"')
        project.run_once()
        (row,) = project.history(SPAM)
        widths[row["events"]] = row["upper"] - row["lower"]
    assert widths[10_000] < widths[len(counts)] / 2


def test_bare_predictions_are_corrected_and_have_no_fit_check(project, caplog):
    def verdict(score):
        return "spam" if float(score) > 0.5 else "ham"

    reference = project.folder / "reference.csv"
    rows = [line.split(",") for line in reference.read_text().splitlines()[1:]]
    reference.write_text("label,judge\n" + "".join(f"{y},{verdict(s)}\n" for y, s in rows))
    project.configure(keys='fields = { prediction = "judge" }')
    project.append(
        {"ts": e["ts"], "judge": verdict(e["score"])} for e in make_events(5000, 300, 0.1)
    )
    project.run_once()
    (row,) = project.history(SPAM)
    assert row["lower"] < 0.1 < row["upper"] < row["naive"]
    assert row["fit_pvalue"] is None
    assert "no fit check is possible" in caplog.text
