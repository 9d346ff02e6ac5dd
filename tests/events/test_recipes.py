"""Each recipe of docs/recipes.md, run from the page."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from monitor.events.decoder import Decoder
from monitor.events.schema import EventSchema
from monitor.sources.file.whole import read_files

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
RECIPES = re.findall(r"```(?:json|text)\n([^`]*)```\n```toml\n([^`]*)# reads (.*)\n```", PAGE)
DAY = np.datetime64("2026-03-01")


def test_no_recipe_goes_untested():
    assert len(RECIPES) == PAGE.count("```toml") > 0


@pytest.mark.parametrize(("records", "keys", "scores"), RECIPES, ids=range(len(RECIPES)))
def test_a_recipe_reads_the_scores_that_it_says(tmp_path, records, keys, scores):
    (tmp_path / "events").write_text(records.replace("\n ", " "))  # The page wraps long lines.
    schema = EventSchema.model_validate(tomllib.loads(keys))
    [chunk] = read_files(tmp_path / "events", schema)
    batch = Decoder(schema).decode(chunk, now=2e9)
    assert not batch.rejects.examples
    np.testing.assert_allclose(batch.scores, json.loads(f"[{scores}]"))
    assert (batch.times.astype("datetime64[us]").astype("datetime64[D]") == DAY).all()
    assert all(column.values for column in batch.segments.values())
    assert batch.ids is None or batch.ids.drop_nulls().n_unique() == len(batch)
