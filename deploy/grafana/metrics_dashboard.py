"""The dashboard on Prometheus's metrics."""

from grafana_foundation_sdk.builders import statetimeline, table
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import (
    LineInterpolation,
)
from panels import (
    PROMETHEUS,
    REF_IDS,
    alert_annotations,
    board,
    count_chart,
    estimate_chart,
    figure,
    lines,
    panel,
    promql,
    variable,
    with_panels,
)

from monitor.quantifiers.sample import FIT_FAILS_BELOW, Basis


def chosen(name):
    """As a raw string: no format of Grafana's escapes both quotes and backslashes."""
    return f"{name}=`${{{name}:raw}}`"


MONITOR = chosen("monitor")
SEGMENT = f"{MONITOR}, {chosen('segment')}"
CLASS = f"{SEGMENT}, {chosen('class')}"
SERIES = f"{CLASS}, {chosen('quantifier')}"
QUANTIFIER = f"{MONITOR}, {chosen('quantifier')}"
ALL_SEGMENTS = f"{QUANTIFIER}, {chosen('class')}"
# The fit and the basis have a class only in a multi-label monitor.
CLASS_IF_ANY = "class=~`${class:regex}|`"
FIT = f"{SEGMENT}, {CLASS_IF_ANY}"
ESTIMATE = f"{FIT}, {chosen('quantifier')}"
ALL_ESTIMATES = f"{QUANTIFIER}, {CLASS_IF_ANY}"
BASIS_WORDS = {
    Basis.LABELS: ("labels", "green"),
    Basis.LABEL_SHIFT: ("label shift", "text"),
    Basis.HEDGED: ("hedged", "orange"),
}


def metrics_dashboard():
    """Each worker serves the same estimates, so `max` makes one series of theirs."""
    built = board("Prevalence", "prevmon-metrics", PROMETHEUS, "now-6h").refresh("30s")
    for name, metric in {
        "monitor": "window_size_seconds",
        "segment": "window_events",
        "quantifier": "prevalence_ratio",
        "class": "naive_ratio",
    }.items():
        usable = f'{name}!~".*`.*"'  # A backtick would end the raw string.
        labels = usable if name == "monitor" else f"{MONITOR}, {usable}"
        query = f"label_values(prevmon_{metric}{{{labels}}}, {name})"
        built.with_variable(variable(name, PROMETHEUS, query))
    built.annotation(
        alert_annotations(
            PROMETHEUS,
            expr=f"max by (alert, kind, class) (prevmon_alert_firing{{{SEGMENT}}})",
            titleFormat="{{alert}} {{class}}",
            tagKeys="kind",
        )
    )
    rows = {"Estimate": estimate_panels(), "Rules and labels": rule_and_label_panels()}
    return with_panels(built, rows | {"Health": health_panels()})


def basis_code(labels):
    """By segment, the place in `BASIS_WORDS` of the basis that holds."""
    terms = (
        f'(prevmon_estimate_basis{{{labels}, basis="{basis}"}} == 1) * {code}'
        for code, basis in enumerate(BASIS_WORDS)
    )
    return f"max by (segment) ({' or '.join(terms)})"


def worded(*meanings):
    """Shows 0, 1... as these pairs of a text and a colour."""
    results = {str(code): model.ValueMappingResult(*pair) for code, pair in enumerate(meanings)}
    return [model.ValueMap(options=results)]


def estimate_panels():
    def value(metric, labels):
        return f"max(prevmon_{metric}{{{labels}}})"

    def per_segment(metric, labels):
        return f"max by (segment) (prevmon_{metric}{{{labels}}})"

    estimate, naive = value("prevalence_ratio", SERIES), value("naive_ratio", CLASS)
    failed, events = value("fit_failed", FIT), value("window_events", SEGMENT)
    volume = value("window_volume", SEGMENT)
    count = f"{estimate} * {volume}"
    shares = {
        "estimate": estimate,
        "upper": value("prevalence_upper_ratio", SERIES),
        "lower": value("prevalence_lower_ratio", SERIES),
        "naive count": naive,
    }
    age = f"time() - {value('window_end_timestamp_seconds', SEGMENT)}"
    firing = value("firing_alerts", MONITOR)
    hedged, on_labels = (
        value("estimate_basis", f'{ESTIMATE}, basis="{basis}"')
        for basis in (Basis.HEDGED, Basis.LABELS)
    )
    in_words, bases = worded(("passes", None), ("FAILS", None)), worded(*BASIS_WORDS.values())
    fit = (
        "If it fails, the classifier no longer behaves as on the reference: "
        "distrust an estimate that assumes label shift."
    )
    rests_on = (
        "Labels: it rests on labelled events. Label shift: it assumes that each class scores as in "
        "the reference. Hedged: the scores contradict that, so its interval is wider."
    )
    columns = {
        "Estimate": per_segment("prevalence_ratio", ALL_SEGMENTS),
        "Lower": per_segment("prevalence_lower_ratio", ALL_SEGMENTS),
        "Upper": per_segment("prevalence_upper_ratio", ALL_SEGMENTS),
        "Estimated count": f"{per_segment('prevalence_ratio', ALL_SEGMENTS)} * "
        + per_segment("window_volume", MONITOR),
        "Naive count": per_segment("naive_ratio", f"{MONITOR}, {chosen('class')}"),
        "Events": per_segment("window_events", MONITOR),
        "Fit check": per_segment("fit_failed", f"{MONITOR}, {CLASS_IF_ANY}"),
        "Basis": basis_code(ALL_ESTIMATES),
        "Note": per_segment("estimate_has_note", ALL_ESTIMATES),
    }
    names = {f"Value #{letter}": name for letter, name in zip(REF_IDS, columns, strict=False)}
    queries = [promql(expression, as_table=True) for expression in columns.values()]
    segments = (
        panel(
            table,
            "Segments now",
            "The newest final window. The status page has the notes.",
            queries,
            12,
            9,
        )
        .unit("percentunit")
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(
            model.DataTransformerConfig(
                "organize", options={"excludeByName": {"Time": True}, "renameByName": names}
            )
        )
        .override_by_name("Events", [model.DynamicConfigValue("unit", "short")])
        .override_by_name("Estimated count", [model.DynamicConfigValue("unit", "short")])
        .override_by_name("Fit check", [model.DynamicConfigValue("mappings", in_words)])
        .override_by_name("Basis", [model.DynamicConfigValue("mappings", bases)])
        .override_by_name("Note", [model.DynamicConfigValue("unit", "bool_yes_no")])
    )
    largest = f"topk(10, {per_segment('window_events', MONITOR)})"
    return [
        figure("Estimate", "The corrected share.", estimate, "percentunit", ["blue"]).span(8),
        figure("Estimated count", "That share of the volume.", count, "short", ["blue"]).span(8),
        figure("Basis", rests_on, basis_code(ESTIMATE), "none", unknown="none")
        .mappings(bases)
        .span(8),
        figure("Naive count", "The share of predicted classes.", naive, "percentunit"),
        figure("Events", "In the newest final window.", events, "short"),
        figure("Volume", "The sum of their weights.", volume, "short"),
        figure("Fit check", fit, failed, "none", ["green", 1, "red"], "no check").mappings(
            in_words
        ),
        figure("Alerts firing", "In any segment.", firing, "none", ["green", 1, "orange"]),
        figure("Window's age", "Since the newest final window ended.", age, "s"),
        estimate_chart(
            "The newest final window at each scrape, with its interval.",
            [
                *(promql(share, name) for name, share in shares.items()),
                promql(f"{failed} unless {on_labels} == 1", "fit failed"),
                promql(hedged, "hedged"),
                promql(on_labels, "on labels"),
            ],
        ).line_interpolation(LineInterpolation.STEP_AFTER),
        count_chart(
            [promql(f"{share} * {volume}", name) for name, share in shares.items()], 24
        ).line_interpolation(LineInterpolation.STEP_AFTER),
        lines(
            "The ten busiest segments",
            "Their estimates.",
            [promql(f"{columns['Estimate']} and {largest}", "{{segment}}")],
            "percentunit",
            height=9,
        ),
        segments,
        lines(
            "Misfit",
            "The share of the scores that no mixture of the reference's classes explains.",
            [promql(value("misfit_ratio", FIT), "misfit")],
            "percentunit",
        ),
        lines(
            "Fit p-value",
            f"The check fails below {FIT_FAILS_BELOW}.",
            [promql(value("fit_pvalue", FIT), "p-value")],
            "none",
        ).max(1),
    ]


def rule_and_label_panels():
    def by_rule(expression):
        return f"max by (alert, segment, class) ({expression})"

    def of(metric):
        return f"prevmon_{metric}{{{MONITOR}}}"

    def of_class(metric):
        return f"prevmon_{metric}{{{MONITOR}, {CLASS_IF_ANY}}}"

    rule = "{{alert}} {{class}} in {{segment}}"
    median = f"max by (alert, class) ({of('alert_segments_median_move_ratio')})"
    moves = [
        promql(by_rule(of("alert_smallest_move_ratio")), rule),
        promql(median, "{{alert}} {{class}} in the median segment"),
    ]
    states = worded(("watching", "green"), ("warming up", "orange"), ("blind", "red"))
    state = promql(by_rule(f"2 * {of('alert_blind')} - {of('alert_warming_up')}"), rule)
    labels = [
        promql(f"max by (state) ({of_class('labels')})", "{{state}}"),
        promql(f"max({of_class('labels_model_labelled')})", "model-labelled"),
        promql(f"max({of_class('audit_waiting_events')})", "events waiting"),
    ]
    why = "A rule that is warming up or blind cannot fire. The status page says why."
    return [
        lines(
            "Smallest move that a rule would see",
            "A lasting move of the share. There is no line while the rule is blind.",
            moves,
            "percentunit",
            8,
        ),
        panel(statetimeline, "Whether the rules can see", why, [state], 8).mappings(states),
        lines("Labels by id", "What has become of them.", labels, "short", 8),
    ]


def health_panels():
    def rate(metric):
        return f"max without (instance) (rate(prevmon_{metric}{{{MONITOR}}}[$__rate_interval]))"

    backlog = f'{{__name__=~"prevmon_source_backlog_(bytes|messages)", {MONITOR}}}'
    since = f"time() - prevmon_evaluation_last_success_timestamp_seconds{{{MONITOR}}}"
    traffic = [
        promql(f"sum by (source) ({rate('events_total')})", "{{source}}"),
        promql(f"sum by (source) ({rate('events_rejected_total')})", "{{source}} rejects"),
    ]
    up = [
        promql(f"prevmon_source_up{{{MONITOR}}}", "{{source}} on {{instance}}"),
        promql("prevmon_database_up", "database on {{instance}}"),
    ]
    evaluation = [
        promql(f"prevmon_evaluation_duration_seconds{{{MONITOR}}}", "duration on {{instance}}"),
        promql(since, "since the last success on {{instance}}"),
    ]
    return [
        lines("Events and rejects", "Per second.", traffic, "cps", 6),
        lines("Up", "1 while it answers.", up, "none", 6).max(1).decimals(0),
        lines(
            "Backlog",
            "Unread bytes of files, or messages of a queue.",
            [promql(backlog, "{{source}} on {{instance}}")],
            "short",
            6,
        ),
        lines("Evaluation", "Its duration and its age.", evaluation, "s", 6),
    ]
