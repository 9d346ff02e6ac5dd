"""Write the dashboards with Grafana's own SDK: python deploy/grafana/generate.py [FOLDER]."""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from history_dashboard import history_dashboard
from metrics_dashboard import metrics_dashboard


def main(folder):
    for built in (metrics_dashboard().build(), history_dashboard().build()):
        plain = json.loads(JSONEncoder().encode(built))
        text = json.dumps(plain, indent=2, sort_keys=True)
        (folder / f"{built.uid}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "dashboards")
