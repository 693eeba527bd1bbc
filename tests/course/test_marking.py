import nbformat
import pandas as pd

from armnb.cli import main
from support import ROOT

NAME = "05-the-timeline-model.ipynb"


def test_marks_come_from_running_the_official_checks(tmp_path, capsys):
    notebook = nbformat.read(ROOT / "notebooks" / NAME, 4)
    # This student answers the first exercise, and forges the verdicts of the others.
    notebook.cells = [cell for cell in notebook.cells if cell.metadata.get("tags") and "# A sol" not in cell.source]
    for cell in notebook.cells:
        cell.source = "guess = 42" if "exercise-5.1" in cell.metadata.tags else "print('✓ Correct.')"
    nbformat.write(notebook, tmp_path / f"=1+1_{NAME}")
    (tmp_path / "damaged.ipynb").write_text("{")
    assert main(["mark", str(tmp_path), "--csv", str(tmp_path / "marks.csv")]) == 0
    assert "Not marked: damaged" in capsys.readouterr().out
    marks = pd.read_csv(tmp_path / "marks.csv")
    assert marks[marks.student == "'=1+1"].points.tolist() == [1, 0, 0, 0]


def test_a_folder_without_notebooks_is_an_error(tmp_path, capsys):
    assert main(["mark", str(tmp_path)]) == 1
    assert "holds no notebook" in capsys.readouterr().err
