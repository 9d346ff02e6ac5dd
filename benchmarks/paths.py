"""Decoding nested records, batches and container logs, against flat lines and a Python loop.

    python -m benchmarks.paths

The loop only takes each time and score out, and validates nothing. Times are CPU seconds.
"""

import io
import json
import random
import time

import orjson
from tabulate import tabulate

from monitor.events.decoder import Decoder, event_fields
from monitor.events.formats.reading import read_chunks
from monitor.events.formats.streams import ByteStream
from monitor.events.schema import EventSchema

EVENTS, BATCH, REPEATS = 100_000, 20, 3
TS = 1_772_366_400
score = random.Random(1).random


def flat():
    return {"ts": TS, "score": score()}


def in_list():
    return {"ts": TS, "results": [{"scores": {"hate": score(), "spam": score()}}]}


def with_pairs():
    return {"ts": TS, "tags": [{"key": "a", "value": "b"}, {"key": "p", "value": score()}]}


def lines(make, count=EVENTS, prefix=""):
    return "".join(f"{prefix}{json.dumps(make())}\n" for _ in range(count)).encode()


def forms():
    """Each form's name, bytes and keys, and how the loop takes the scores from a record."""
    yield "flat", lines(flat), {}, lambda r: r["score"]
    deep = {"fields": {"score": "results[0].scores.hate"}}
    yield "into a list", lines(in_list), deep, lambda r: r["results"][0]["scores"]["hate"]
    odd = b'{"ts": 1, "results": "none"}\n'
    data = b"".join(odd + lines(in_list, 1_000) for _ in range(EVENTS // 1_000))
    yield "into a list, mixed shapes", data, deep, None
    yield (
        "into a string",
        lines(lambda: {"ts": TS, "body": json.dumps(flat())}),
        {"fields": {"score": "body.score"}},
        lambda r: orjson.loads(r["body"])["score"],
    )
    yield (
        "into pairs",
        lines(with_pairs),
        {"fields": {"score": "tags.p"}},
        lambda r: next(tag["value"] for tag in r["tags"] if tag["key"] == "p"),
    )
    yield (
        "each",
        lines(lambda: {"ts": TS, "all": [flat() for _ in range(BATCH)]}, EVENTS // BATCH),
        {"each": "all"},
        lambda r: [item["score"] for item in r["all"]],
    )
    yield "where", lines(lambda: flat() | {"name": "a"}), {"where": {"name": "a"}}, None
    yield "CRI", lines(flat, prefix="2026-03-01T12:00:00.1Z stdout F "), {}, None
    docker = lines(lambda: {"log": json.dumps(flat()) + "\n", "stream": "stdout"})
    yield "Docker", docker, {}, None


def rate(work, *arguments):
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return EVENTS / min(times)


def decode(data, schema):
    decoder = Decoder(schema)
    chunks = read_chunks(ByteStream(io.BytesIO(data)), "events", event_fields(schema))
    assert sum(len(decoder.decode(chunk, TS)) for chunk in chunks) == EVENTS


def loop(data, take):
    return [(record["ts"], take(record)) for record in map(orjson.loads, data.splitlines())]


def main():
    rows = []
    for name, data, keys, take in forms():
        ours = rate(decode, data, EventSchema(classes=("ham", "spam"), **keys))
        of_flat = ours / rows[0][1] if rows else 1
        rows.append([name, ours, of_flat, ours / rate(loop, data, take) if take else None])
    headers = ["Form", "Events a CPU second", "Of flat", "Of the loop"]
    print(tabulate(rows, headers, "github", floatfmt=["", ",.0f", ".2f", ".2f"]))


if __name__ == "__main__":
    main()
