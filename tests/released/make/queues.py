"""Has the release read from every kind of broker, saves its databases, and has it read on."""

from pathlib import Path
from tempfile import TemporaryDirectory

from testkit.databases import KINDS, fresh_database
from tests.released.brokers import empty_brokers
from tests.released.installation import Installation
from tests.released.make.traffic import START, SimulatedTraffic, json_lines

MESSAGES, MESSAGES_READ = 60, 40


def make(prevmon, fixtures):
    traffic = SimulatedTraffic()
    files = {
        "config.toml": Path(__file__).with_name("queues.toml").read_bytes(),
        "reference.csv": traffic.references["mail.csv"],
        "messages.jsonl": json_lines(
            {"ts": START + 20 * number, "score": traffic.score(number % 4 == 0), "id": f"q{number}"}
            for number in range(MESSAGES)
        ),
    }
    messages, expected = files["messages.jsonl"].splitlines(), {}
    for kind in KINDS:
        with TemporaryDirectory() as folder, fresh_database(kind) as url:
            installation = Installation(prevmon, folder, url)
            installation.append(files)
            with empty_brokers() as brokers:
                brokers.publish(messages[:MESSAGES_READ])
                installation.variables |= brokers.variables
                installation.command("run", "--once")
            fixtures.dump_database("queues", installation.url)
            with empty_brokers() as brokers:
                brokers.publish_again(messages)
                installation.variables |= brokers.variables
                installation.command("run", "--once")
            expected[kind] = installation.results()
    fixtures.write_files("queues", files)
    fixtures.write_json("queues", expected)
