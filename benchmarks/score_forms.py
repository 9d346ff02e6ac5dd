"""What each form of scores costs to decode, against Polars only parsing the same lines.

    python -m benchmarks.score_forms

Times are CPU seconds, the best of three. The last column is the share that watching the form adds.
"""

import time

import numpy as np
import orjson
import polars as pl

from monitor.events.batch import TextChunk
from monitor.events.decoder import Decoder
from monitor.events.form_watch import FormWatch
from monitor.events.schema import EventSchema

EVENTS, CHUNKS_WATCHED = 60_000, 128
CLASSES = ("ham", "spam")


def pairs(p):
    return sorted(zip((round(1 - p, 4), p), CLASSES, strict=True), reverse=True)


FORMS = {
    "one score": (lambda p: {"score": p}, {}),
    "winner": (
        lambda p: dict(zip(("score", "label"), pairs(p)[0], strict=True)),
        {"score_class": "label"},
    ),
    "sorted lists": (
        lambda p: dict(zip(("score", "labels"), zip(*pairs(p), strict=True), strict=True)),
        {"score_class": "labels"},
    ),
    "pairs": (lambda p: {"score": [{"label": c, "score": s} for s, c in pairs(p)]}, {}),
    "list of one": (lambda p: {"score": [[round(1 - p, 4), p]]}, {}),
    "commas": (lambda p: {"score": f"{1 - p:.4f},{p}"}, {}),
    "pattern": (lambda p: {"y_ham": round(1 - p, 4), "y_spam": p}, {"score": "y_{class}"}),
}


def cpu_seconds(work, *arguments):
    times = []
    for _ in range(3):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def watch_many(schema, chunk, batch):
    watch = FormWatch(schema, np.eye(2), np.arange(2))
    for _ in range(CHUNKS_WATCHED):
        watch.look_at(chunk, batch)


def main():
    scores = np.random.default_rng(0).random(EVENTS).round(4).tolist()
    print(f"{'form':<14}{'events/s':>12}{'of Polars':>11}{'watching':>10}")
    for name, (shape, fields) in FORMS.items():
        lines = (orjson.dumps({"ts": "2026-03-01T12:00:00Z", **shape(p)}) for p in scores)
        chunk = TextChunk("events", 1, b"\n".join(lines) + b"\n")
        schema = EventSchema(classes=CLASSES, fields=fields)
        decoder = Decoder(schema)
        batch = decoder.decode(chunk, 2e9)
        np.testing.assert_allclose(batch.scores, scores, atol=1e-9)
        own, peer = cpu_seconds(decoder.decode, chunk, 2e9), cpu_seconds(pl.read_ndjson, chunk.data)
        watching = cpu_seconds(watch_many, schema, chunk, batch) / CHUNKS_WATCHED / own
        print(f"{name:<14}{EVENTS / own:>12,.0f}{peer / own:>11.2f}{watching:>10.1%}")


if __name__ == "__main__":
    main()
