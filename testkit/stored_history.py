"""History written straight into the tables, for more of it than is worth estimating."""

from monitor.store import monitors, segments
from monitor.store.tables import estimates

TOO_FEW = "fewer than min_events (30) events"


def store_history(monitor, by_segment, changes=None):
    """Store final windows of a registered monitor, for each of its quantifiers and classes.

    `by_segment` gives each segment's rates by window end, with None for too few events. The last
    class has that rate, and the others share the rest. `changes` gives other values of columns, by
    segment and window end.
    """
    config, changes = monitor.config, changes or {}
    size, others = config.window.size, len(config.classes) - 1
    last_panes = {name: max(rates) - size for name, rates in by_segment.items()}
    with monitor.database.write() as connection:
        ids = segments.note_panes(connection, monitor.id, last_panes)
        for name, rates in by_segment.items():
            rows = [
                {
                    "segment_id": ids[name],
                    "window_start": end - size,
                    "window_end": end,
                    "quantifier": quantifier.label,
                    "class_index": index,
                    "recipe_id": monitor.recipe_id,
                    **_figures(rate if rate is None or index == others else (1 - rate) / others),
                    **changes.get((name, end), {}),
                }
                for end, rate in rates.items()
                for quantifier in config.quantifiers
                for index in range(others + 1)
            ]
            connection.execute(estimates.insert(), rows)
        newest = max(max(rates) for rates in by_segment.values())
        monitors.note_history_changed(connection, monitor.id, final_through=newest)


def _figures(rate):
    if rate is None:
        unknown = ("prevalence", "lower", "upper", "fit_pvalue", "misfit", "basis")
        few = {"events": 3, "volume": 3, "labels": 0, "naive": 1 / 3, "note": TOO_FEW}
        return dict.fromkeys(unknown) | few
    margin = 0.2 * rate * (1 - rate)
    return {
        "prevalence": rate,
        "lower": rate - margin,
        "upper": rate + margin,
        "events": 500,
        "volume": 500,
        "labels": 0,
        "naive": rate + 2 * margin,
        "note": None,
        "fit_pvalue": 0.5,
        "misfit": 0.0,
        "basis": "label_shift",
    }
