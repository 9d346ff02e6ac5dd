"""The simulated files of config.toml's monitors, as the bytes that each of three stages adds.

The release reads FIRST and, with other references, SECOND. Its database is then saved. LATER is
what arrives after the upgrade.
"""

import gzip
import io
import json
from collections import defaultdict

import numpy as np
import polars as pl
from scipy.special import expit, softmax

START = 1_735_689_600  # 2025-01-01T00:00:00Z
HOUR = 3600
FIRST, SECOND, LATER = range(3)
TOPICS = ("news", "sport", "weather")


class SimulatedTraffic:
    def __init__(self):
        self._random = np.random.default_rng(0)
        self.stages = [defaultdict(bytes) for _ in (FIRST, SECOND, LATER)]
        self.mail_labels = {}
        """The true class of each mail, by id."""
        self._add_mail()
        self._add_orders()
        self._add_topics()
        self._add_verdicts()
        self.references = {
            "mail.csv": self.binary_reference("ham", "spam"),
            "orders.csv": self.binary_reference("honest", "fraud"),
            "topics.csv": self._topics_reference(),
            "verdicts.csv": b"label,prediction\n"
            + b"no,no\n" * 90
            + b"no,yes\n" * 10
            + b"yes,no\n" * 20
            + b"yes,yes\n" * 80,
        }
        self.renewed_references = {"mail.csv": self.binary_reference("ham", "spam")}

    def binary_reference(self, *classes):
        return _table([{"label": classes[i % 2], "score": self.score(i % 2)} for i in range(600)])

    def score(self, positive):
        return round(float(expit(2.5 * self._random.normal(2.5 * (positive - 0.5)))), 3)

    def _add_mail(self):
        first, second, later = self.stages
        first["mail/archive.jsonl.gz"] = gzip.compress(json_lines(self._mail(0, 3)), mtime=0)
        first["mail/export.json"] = json.dumps(self._mail(3, 6), indent=1).encode()
        first["mail/current.jsonl"] = json_lines(self._mail(6, 10)) + b"not JSON\n"
        second["mail/current.jsonl"] = json_lines(self._mail(10, 16)) + b'{"ts": "never"}\n'
        # Two files are saved half written: an array that is still open, and a line that is cut.
        array = json.dumps(self._mail(16, 18)).encode()
        second["mail/open.json"], later["mail/open.json"] = array[:-900], array[-900:]
        lines = json_lines(self._mail(18, 24))
        cut = lines.index(b"\n", len(lines) // 3) - 12
        second["mail/current.jsonl"] += lines[:cut]
        late = self._mail(7, 8, per_hour=25) + self._mail(13, 14, per_hour=25)
        later["mail/current.jsonl"] = lines[cut:] + json_lines(late) + b"[1, 2]\n"
        later["mail/archive.jsonl.gz"] = gzip.compress(json_lines(self._mail(2, 3, 10)), mtime=0)

    def _mail(self, first_hour, last_hour, per_hour=100):
        events = []
        for time in _times(first_hour * HOUR, last_hour * HOUR, HOUR // per_hour):
            is_spam, name = self._random.random() < 0.25, f"m{len(self.mail_labels)}"
            self.mail_labels[name] = "spam" if is_spam else "ham"
            region = "eu" if self._random.random() < 0.6 else "são paulo"
            events.append({"ts": time, "score": self.score(is_spam), "id": name, "region": region})
            if self._random.random() < 0.1:
                events[-1] |= {"review": self.mail_labels[name], "review_chance": 0.1}
        return events

    def _add_orders(self):
        first, second, later = self.stages
        first["orders/old.csv.gz"] = gzip.compress(_table(self._orders(0, 60)), mtime=0)
        second["orders/new.csv"] = _table(self._orders(60, 130), separator=";")
        rows = self._orders(130, 180) + self._orders(100, 101)
        later["orders/new.csv"] = _table(rows, separator=";", include_header=False)
        good = [{"ts": START + 125 * 600, "score": 0.1, "times": 1}]
        second["broken.jsonl"] = json_lines(good * 8 + [good[0] | {"score": 7}] * 12)
        later["broken.jsonl"] = json_lines(
            [good[0] | {"ts": START + pane * 600} for pane in range(130, 180)] * 10
        )

    def _orders(self, first_pane, last_pane):
        """The database is saved at pane 130: some alerts fire by then, and others are about to."""
        events = []
        for time in _times(first_pane * 600, last_pane * 600, 6):
            pane = (time - START) // 600
            shop = "north" if self._random.random() < 0.6 else "south"
            rate = 0.15 + 0.03 * np.sin(2 * np.pi * pane / 12)
            if pane in (range(100, 145) if shop == "north" else range(127, 180)):
                rate += 0.5
            score = self.score(self._random.random() < rate)
            if shop == "south" and pane in (*range(40, 50), *range(115, 140)) and time % 4:
                score = 0.5  # No mixture of the reference's classes looks like this.
            times = 2 if self._random.random() < 0.1 else 1
            events.append({"ts": time, "score": round(score, 2), "shop": shop, "times": times})
        return events

    def _add_topics(self):
        first, second, later = self.stages
        first["topics/0.parquet"] = _parquet(self._topics(0, 2))
        second["topics/1.tsv"] = _table(self._topics(2, 26), separator="\t")
        later["topics/2.parquet"] = _parquet(self._topics(26, 32))
        late = self._topics(1, 2)[::4] + self._topics(20, 21)[::4]
        later["topics/1.tsv"] = _table(late, separator="\t", include_header=False)

    def _topics(self, first_hour, last_hour):
        events = []
        for time in _times(first_hour * HOUR, last_hour * HOUR, 90):
            shares = (0.4, 0.4, 0.2) if time < START + 24 * HOUR else (0.05, 0.05, 0.9)
            topic = self._random.choice(3, p=shares)
            # The first stage has one language only, so that it is the one that keeps its name.
            language = "en" if first_hour < 2 or self._random.random() < 0.5 else "de"
            weight = float(self._random.choice([1, 1.5]))
            events.append(
                {"ts": time, "language": language, "weight": weight} | self._topic_scores(topic)
            )
        return events

    def _topic_scores(self, topic):
        model, skill = ("small", 2.0) if self._random.random() < 0.5 else ("large", 3.0)
        scores = softmax(self._random.normal(skill * (np.arange(3) == topic))).round(2)
        return {"model": model} | {f"p_{n}": float(s) for n, s in zip(TOPICS, scores, strict=True)}

    def _topics_reference(self):
        return _table([{"label": TOPICS[i % 3]} | self._topic_scores(i % 3) for i in range(450)])

    def _add_verdicts(self):
        for stage, hours in zip(self.stages, ([0, 1], range(2, 10), [1, 8, 10, 11]), strict=True):
            stage["verdicts.jsonl"] = json_lines(
                {"ts": time, "verdict": "yes" if self._random.random() < 0.3 else "no"}
                for hour in hours
                for time in _times(hour * HOUR, (hour + 1) * HOUR, 90)
            )


def json_lines(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()


def _times(first, last, step):
    return range(START + first, START + last, step)


def _table(rows, **options):
    return pl.DataFrame(rows).write_csv(**options).encode()


def _parquet(rows):
    buffer = io.BytesIO()
    pl.DataFrame(rows).write_parquet(buffer)
    return buffer.getvalue()
