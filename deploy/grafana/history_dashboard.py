"""The dashboard on the view prevalence_history in PostgreSQL."""

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.models import dashboard as model
from panels import (
    POSTGRESQL,
    alert_annotations,
    board,
    count_chart,
    estimate_chart,
    lines,
    panel,
    sql,
    variable,
    with_panels,
)

from monitor.quantifiers.sample import FIT_FAILS_BELOW, Basis
from monitor.store.monitors import SHADOW_SUFFIX


def chosen(name):
    """Grafana puts a backslash before each double quote, which PostgreSQL takes as it stands."""
    return rf"""replace(${{{name}:sqlstring}}, '\"', '"')"""


SQL_MONITOR = f"monitor = {chosen('monitor')}"
SQL_SEGMENT = f"{SQL_MONITOR} AND segment = {chosen('segment')}"
SQL_CLASS = f"class = {chosen('class')}"
SQL_QUANTIFIER = f"quantifier = {chosen('quantifier')}"
SQL_SERIES = f"{SQL_SEGMENT} AND {SQL_CLASS} AND {SQL_QUANTIFIER}"
SQL_OF_MONITOR = f"monitor_id = (SELECT id FROM monitors WHERE name = {chosen('monitor')})"
# A multi-label monitor has a row for each class, of whose two classes the second is that one.
SQL_CLASSES = (
    "SELECT c.name FROM classes c JOIN monitors m ON m.id = c.monitor_id "
    f"WHERE coalesce(m.class_of, m.name) = {chosen('monitor')} "
    "AND (m.class_of IS NULL OR c.class_index = 1) ORDER BY c.class_index DESC, m.id"
)
# The windows that end at multiples of their size do not overlap, so their counts add up.
SQL_TILES = "mod(extract(epoch FROM window_end), extract(epoch FROM window_end - window_start)) = 0"


def over_time(columns, where=SQL_SERIES, by=""):
    return sql(
        f"SELECT $__timeGroupAlias(window_end, $__interval), {columns}\nFROM prevalence_history\n"
        f"WHERE {where} AND $__timeFilter(window_end)\nGROUP BY 1{by} ORDER BY 1"
    )


def history_dashboard():
    built = board("Prevalence history", "prevmon-history", POSTGRESQL, "now-30d")
    for name, query in {
        "monitor": "SELECT DISTINCT coalesce(class_of, name) FROM monitors "
        f"WHERE name NOT LIKE '%{SHADOW_SUFFIX}' ORDER BY 1",
        "segment": f"SELECT name FROM segments WHERE {SQL_OF_MONITOR} ORDER BY name <> 'all', name",
        "quantifier": "SELECT DISTINCT quantifier FROM prevalence_history "
        f"WHERE {SQL_MONITOR} AND segment = 'all' ORDER BY 1",
        # Of two classes, the second is the one that people watch.
        "class": SQL_CLASSES,
    }.items():
        built.with_variable(variable(name, POSTGRESQL, query))
    alerts = (
        "SELECT to_timestamp(fired_at) AS time,\n"
        "  coalesce(to_timestamp(resolved_at), now()) AS timeend, message AS text, kind AS tags\n"
        f"FROM alerts WHERE {SQL_SEGMENT}\n"
        "  AND to_timestamp(fired_at) <= $__timeTo()\n"
        "  AND coalesce(to_timestamp(resolved_at), now()) >= $__timeFrom()"
    )
    built.annotation(alert_annotations(POSTGRESQL, target=sql(alerts, "table").build()))
    failed = f"fit_pvalue < {FIT_FAILS_BELOW}"
    hedged, on_labels = f"basis = '{Basis.HEDGED}'", f"basis = '{Basis.LABELS}'"
    doubtful = f"{failed} AND basis IS DISTINCT FROM '{Basis.LABELS}'"
    in_range = f"{SQL_MONITOR} AND {SQL_CLASS} AND {SQL_QUANTIFIER} AND $__timeFilter(window_end)"
    notes = (
        'SELECT max(window_end) AS "Last seen", segment, note FROM prevalence_history\n'
        f"WHERE {in_range} AND note IS NOT NULL\nGROUP BY 2, 3 ORDER BY 1 DESC, 2 LIMIT 100"
    )
    by_segment = (
        'SELECT segment, avg(prevalence) AS "Mean estimate", avg(naive) AS "Mean naive count",\n'
        f'  sum(prevalence * volume) FILTER (WHERE {SQL_TILES}) AS "Estimated count",\n'
        f'  avg(({failed})::int) AS "Windows that failed the fit",\n'
        f'  avg(({on_labels})::int) AS "On labels", avg(({hedged})::int) AS "Hedged"\n'
        f"FROM prevalence_history\nWHERE {in_range}\n"
        "GROUP BY 1 ORDER BY 2 DESC NULLS LAST"
    )
    about_segments = (
        "Over the time range. The count adds up windows that do not overlap, and lacks any that "
        "have no estimate. `prevmon report` estimates whole periods, with intervals."
    )
    panels = [
        estimate_chart(
            "Where a point covers several windows: their mean, and the widest of their bounds.",
            [
                over_time(
                    "avg(prevalence) AS estimate, max(upper) AS upper, min(lower) AS lower,\n"
                    '  avg(naive) AS "naive count",\n'
                    f'  max(({doubtful})::int) AS "fit failed",\n'
                    f'  max(({hedged})::int) AS hedged, min(({on_labels})::int) AS "on labels"'
                )
            ],
        ),
        count_chart(
            [
                over_time(
                    "avg(prevalence * volume) AS estimate, max(upper * volume) AS upper,\n"
                    '  min(lower * volume) AS lower, avg(naive * volume) AS "naive count"'
                )
            ],
            12,
        ),
        lines(
            "Basis",
            "The share of the windows whose estimate rests on each.",
            [over_time(", ".join(f"avg((basis = '{each}')::int) AS {each}" for each in Basis))],
            "percentunit",
        ).max(1),
        lines(
            "Quantifiers",
            "Each quantifier's estimate.",
            [
                over_time(
                    "quantifier AS metric, avg(prevalence)", f"{SQL_SEGMENT} AND {SQL_CLASS}", ", 2"
                )
            ],
            "percentunit",
        ),
        lines(
            "Events, labels and volume",
            "Per window.",
            [over_time("avg(events) AS events, avg(labels) AS labels, avg(volume) AS volume")],
            "short",
        ),
        lines(
            "Failed fits",
            "The share of windows whose fit check failed. Empty if no check is possible.",
            [over_time(f'avg(({failed})::int) AS "failed"')],
            "percentunit",
        ).max(1),
        panel(table, "Segments", about_segments, [sql(by_segment, "table")], 12)
        .unit("percentunit")
        .override_by_name("Estimated count", [model.DynamicConfigValue("unit", "short")]),
        panel(table, "Notes", "The newest 100, of every segment.", [sql(notes, "table")], 24),
    ]
    return with_panels(built, {"History": panels})
