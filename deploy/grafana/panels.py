"""What both dashboards are made of."""

import string

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import (
    BigValueGraphMode,
    TooltipDisplayMode,
    VisibilityMode,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

PROMETHEUS = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
POSTGRESQL = model.DataSourceRef(type_val="grafana-postgresql-datasource", uid="${datasource}")
REF_IDS = string.ascii_uppercase  # The names of a panel's queries, in order.


class Plain:
    """Stands in for a builder where the SDK has none: SQL queries and annotations' texts."""

    def __init__(self, **fields):
        self.fields = fields

    def build(self):
        return self.fields


def promql(expression, legend="", as_table=False):
    query = prometheus.Dataquery().datasource(PROMETHEUS).expr(expression).legend_format(legend)
    return query.instant().format(PromQueryFormat.TABLE) if as_table else query.range()


def sql(statement, form="time_series"):
    return Plain(refId="A", rawSql=statement, rawQuery=True, editorMode="code", format=form)


def panel(kind, title, description, queries, width, height=8):
    is_sql = isinstance(queries[0], Plain)
    built = kind.Panel().title(title).description(description).span(width).height(height)
    built.datasource(POSTGRESQL if is_sql else PROMETHEUS)
    for letter, query in zip(REF_IDS, queries, strict=False):
        built.with_target(query if is_sql else query.ref_id(letter))
    return built


def lines(title, description, queries, unit, width=12, height=8):
    return (
        panel(timeseries, title, description, queries, width, height)
        .unit(unit)
        .min(0)
        .show_points(VisibilityMode.AUTO)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    )


def levels(*steps):
    """A colour for the lowest values, then pairs of a level and the colour from there on."""
    values, colours = [None, *steps[1::2]], steps[::2]
    thresholds = [model.Threshold(v, c) for v, c in zip(values, colours, strict=True)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds)


def figure(title, description, expression, unit, colours=("text",), unknown="unknown"):
    """The value now. A range query would keep showing the last one after it has gone."""
    query = promql(expression).instant()
    built = panel(stat, title, description, [query], width=4, height=4).unit(unit)
    built.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return built.graph_mode(BigValueGraphMode.NONE).no_value(unknown).thresholds(levels(*colours))


def styled(chart, name, colour, **custom):
    properties = [model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})]
    properties += [model.DynamicConfigValue(f"custom.{k}", value) for k, value in custom.items()]
    chart.override_by_name(name, properties)


def banded(chart):
    """Styles the series `estimate`, `lower`, `upper` and `naive count`."""
    edge = {"lineWidth": 0, "showPoints": "never"}
    edge["hideFrom"] = {"legend": True, "tooltip": False, "viz": False}
    styled(chart, "estimate", "blue", lineWidth=2)
    styled(chart, "upper", "blue", fillBelowTo="lower", fillOpacity=18, **edge)
    styled(chart, "lower", "blue", **edge)
    styled(chart, "naive count", "gray", lineStyle={"fill": "dash", "dash": [8, 6]})
    return chart


def count_chart(queries, width):
    description = (
        "The share times the window's volume, which is its events unless they have weights. "
        "Sliding windows overlap, so do not add these up: `prevmon report` gives totals."
    )
    return banded(lines("Estimated count of $class a window", description, queries, "short", width))


def estimate_chart(description, queries):
    title = "Share of $class in $segment"
    chart = banded(lines(title, description, queries, "percentunit", 24, 11))
    # A 0 or 1 on a hidden axis of its own shades the whole height.
    shade = {"lineWidth": 0, "showPoints": "never", "lineInterpolation": "stepAfter"}
    scale = [model.DynamicConfigValue("unit", "bool_yes_no"), model.DynamicConfigValue("max", 1)]
    for name, colour in {"fit failed": "red", "hedged": "orange", "on labels": "green"}.items():
        styled(chart, name, colour, axisPlacement="hidden", fillOpacity=12, **shade)
        chart.override_by_name(name, scale)
    return chart


def variable(name, source, query):
    built = dashboard.QueryVariable(name).label(name.capitalize()).datasource(source).query(query)
    if name == "segment":
        built.current(model.VariableOption(selected=True, text="all", value="all"))
    return built.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)


def board(title, uid, source, since):
    chooser = dashboard.DatasourceVariable("datasource").label("Data source").type(source.type_val)
    built = dashboard.Dashboard(title).uid(uid).tags(["prevmon"]).time(since, "now")
    return built.tooltip(model.DashboardCursorSync.CROSSHAIR).with_variable(chooser)


def alert_annotations(source, **query):
    return Plain(name="Alerts", datasource=source, enable=True, iconColor="orange", **query)


def with_panels(built, rows):
    number = 0
    for title, panels in rows.items():
        built.with_row(dashboard.Row(title).id(number := number + 1))
        for each in panels:
            built.with_panel(each.id(number := number + 1))
    return built
