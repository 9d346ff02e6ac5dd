from xml.etree import ElementTree

from testkit.project import make_events
from tests.cli.running import run
from tests.serve.served import NOTE


def test_plots(eventful, tmp_path):
    run(eventful, "history --plot", tmp_path / "chart.PNG")
    assert (tmp_path / "chart.PNG").read_bytes().startswith(b"\x89PNG")
    run(eventful, "history --plot", tmp_path / "chart.svg")
    texts = set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert {"mail: share of spam in all", "naive count", "fit check failed"} <= texts
    assert {"auto, with its interval", "cc, with its interval"} <= texts


def test_a_plot_shows_the_bases_of_its_windows_and_the_newest_note(every_basis, tmp_path):
    def texts(filters):
        run(every_basis, f"history --quantifier auto {filters} --plot", tmp_path / "chart.svg")
        return set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())

    marks = {"rests on labels", "assumes label shift", "hedged", "has a note", "fit check failed"}
    assert marks | {f"Newest note on auto, 2026-01-01T03:00:00Z: {NOTE}"} <= texts("")
    assert marks & texts("--segment region=eu") == {"rests on labels"}
    assert not marks & texts("--until 2026-01-01T00:30")


def test_a_plot_of_one_window_of_a_segment_named_like_markup(project):
    name = "$\\frac{$ <b>\x01東京"
    project.configure(keys='segments = ["region"]')
    project.append(make_events(100, 60, regions=[name]))
    project.run_once()
    run(project, "history --plot", project.folder / "chart.svg", "--segment", f"region={name}")
    text = "".join(ElementTree.parse(project.folder / "chart.svg").getroot().itertext())
    assert name.replace("\x01", "\ufffd") in text
