import os
import sys

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyterlab.labapp import LabApp

from explorer.cli import lab, main


@pytest.fixture
def launches(tmp_path, monkeypatch):
    """A small course, and a record of the arguments and kernel of each JupyterLab that starts."""
    course = tmp_path / "course"
    for name in ("index.ipynb", "solutions/01.ipynb", ".ipynb_checkpoints/old.ipynb"):
        (course / name).parent.mkdir(parents=True, exist_ok=True)
        (course / name).write_text(name)
    started = []

    def launch(argv):
        started.append((argv, KernelSpecManager().get_kernel_spec("python3")))

    monkeypatch.setattr(lab, "course_directory", lambda: course)
    monkeypatch.setattr(LabApp, "launch_instance", launch)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.chdir(tmp_path)
    return started


def test_the_course_is_copied_but_never_over_a_file(launches, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    (work / "index.ipynb").write_text("my answers")
    assert main(["lab", "work"]) == 0
    assert (work / "index.ipynb").read_text() == "my answers"
    assert (work / "solutions" / "01.ipynb").read_text() == "solutions/01.ipynb"
    assert not (work / ".ipynb_checkpoints").exists()


@pytest.mark.parametrize(
    ("words", "directory"),
    [
        ("work --port 8890 --no-browser", "work"),
        ("--port 8890 --no-browser work", "work"),
        ("--port 8890 --no-browser", lab.DEFAULT_DIRECTORY),
    ],
)
def test_other_flags_go_to_jupyterlab(launches, tmp_path, words, directory):
    assert main(["lab", *words.split()]) == 0
    ((argv, kernel),) = launches
    assert argv == [
        f"--ServerApp.root_dir={(tmp_path / directory).resolve()}",
        "--LabApp.default_url=/lab/tree/index.ipynb",
        *("--port", "8890", "--no-browser"),
    ]
    assert kernel.argv[0] == sys.executable


def test_a_file_is_no_folder(launches, tmp_path, capsys):
    (tmp_path / "work").write_text("")
    assert main(["lab", "work"]) == 1
    assert "is a file" in capsys.readouterr().err
    assert not launches
