from xml.etree import ElementTree

from testkit.project import make_events
from tests.cli.running import run


def test_plots(eventful, tmp_path):
    run(eventful, "history --plot", tmp_path / "chart.PNG")
    assert (tmp_path / "chart.PNG").read_bytes().startswith(b"\x89PNG")
    run(eventful, "history --plot", tmp_path / "chart.svg")
    texts = set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert {"mail: share of spam in all", "naive count", "fit check failed"} <= texts
    assert {"auto, with its interval", "cc, with its interval"} <= texts


def test_a_plot_of_one_window_of_a_segment_named_like_markup(project):
    name = "$\\frac{$ <b>\x01東京"
    project.configure(keys='segments = ["region"]')
    project.append(make_events(100, 60, regions=[name]))
    project.run_once()
    run(project, "history --plot", project.folder / "chart.svg", "--segment", f"region={name}")
    text = "".join(ElementTree.parse(project.folder / "chart.svg").getroot().itertext())
    assert name.replace("\x01", "\ufffd") in text
