"""`where`, and its absence, in the commands and the stored counts."""

import json

import polars as pl
import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.events.batch import FrameChunk
from monitor.events.mixed_metrics import MetricSearch
from testkit.project import Project, make_events
from tests.cli.running import run
from tests.events.paths.forms import FORMS, schema_of

TOXICITY = [event | {"name": "toxicity"} for event in make_events(120, 600, rate=0.1)]
RELEVANCE = [event | {"name": "relevance"} for event in make_events(80, 600, rate=0.95)]
ONLY_TOXICITY = 'where = { name = "toxicity" }'


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, tables='[[monitor.quantifier]]\nmethod = "pacc"')
    project.write_reference(200)
    project.append(TOXICITY + RELEVANCE)
    return project


def quantify(project, *options):
    files = [str(project.folder / "events"), "-r", str(project.folder / "reference.csv")]
    return CliRunner().invoke(app, ["quantify", *files, "-m", "cc", "--format", "json", *options])


def test_merged_metrics_went_unnoticed_and_the_advice_mends_it(project, caplog):
    project.run_once()
    assert f"set {ONLY_TOXICITY}" in caplog.text
    assert "several metrics" in run(project, "check").output
    assert "pass --where 'name=toxicity'" in quantify(project).stderr
    result = quantify(project, "--where", "name=toxicity")
    assert json.loads(result.stdout)[0]["events"] == 120
    assert "80 records do not match --where" in result.stderr

    project.configure(keys=ONLY_TOXICITY)
    for _ in range(2):
        assert run(project, "replay --allow-loss").exit_code == 0
        assert [project.total(kind) for kind in ("event", "skipped", "reject")] == [120, 80, 0]


def test_a_condition_that_matches_nothing_was_silent(project, caplog):
    project.configure(keys='where = { name = "toxic" }')
    project.run_once()
    assert project.total("skipped") == 200
    for text in (caplog.text, run(project, "check").output):
        assert "where matches none of 200 records" in " ".join(text.split())
    with pytest.raises(Exception, match="name is 'toxicity', 'relevance'"):
        raise quantify(project, "--where", "name=toxic").exception


@pytest.mark.parametrize("form", ["lines", "messages", "parquet", "csv"])
def test_only_a_field_that_plainly_names_metrics_is_reported(form):
    def found(values, field, **keys):
        schema = schema_of(**keys)
        records = [
            {"ts": 1, "score": n % 7 / 7, field: values[n % len(values)]} for n in range(200)
        ]
        search = MetricSearch(schema)
        search.look_at(FORMS[form](records, schema))
        return search.field

    assert found("ab", "metric_name") == "metric_name"
    assert not found("ab", "metric_name", segments=["metric_name"])
    assert not found("ab", "name")  # The scores are alike.
    assert not found(["ham", "spam"], "metric")
    assert not found([f"user{n}" for n in range(35)], "name")


def test_metrics_in_partition_folders_or_in_a_struct_are_not_merged_silently():
    scores = pl.DataFrame({"ts": 1, "score": [0.1] * 9})
    search = MetricSearch(schema_of())
    for name in ("spam", "relevance"):
        search.look_at(FrameChunk(f"out/metric={name}/0.parquet", scores, range(9)))
    assert search.field == "metric"
    rows = pl.DataFrame([{"ts": 1, "score": 0.1, "run": {"metric": name}} for name in "ab" * 9])
    search = MetricSearch(schema_of())
    search.look_at(FrameChunk("0.parquet", rows, range(18)))
    assert search.field == "run.metric"
