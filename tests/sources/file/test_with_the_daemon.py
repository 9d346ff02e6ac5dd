import shutil

from testkit.project import FILE_SOURCE, Project, make_events


def test_two_sources_name_the_same_files(tmp_path):
    second = FILE_SOURCE.replace("events/*", "**/*.jsonl")
    project = Project(tmp_path, source=f"{FILE_SOURCE}\n{second}")
    for run in range(2):
        for number in range(5):
            project.append(make_events(200, 600, seed=10 * run + number), f"{number}.jsonl")
        project.run_once()
        assert project.total() == 1000 * (run + 1)


def test_file_is_moved_from_one_source_to_another(tmp_path):
    project = Project(tmp_path, source=f"{FILE_SOURCE}\n{FILE_SOURCE.replace('events', 'done')}")
    (tmp_path / "done").mkdir()
    project.append(make_events(200, 600))
    # A source whose path matches nothing is refused once the other has taken over its file.
    for folder in ("events", "done"):
        (tmp_path / folder / "empty").touch()
    project.run_once()
    project.append(make_events(100, 600, seed=1))
    shutil.move(tmp_path / "events/a.jsonl", tmp_path / "done")
    project.run_once()
    assert project.total() == 300
