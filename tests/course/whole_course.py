"""These tests run every notebook several times, so `make test-course` runs them, and `make test` does not."""

import nbformat
import pytest
from nbclient import NotebookClient

from armnb.lab.handout import write_course
from armnb.lab.marking import mark_folder
from support import ROOT


@pytest.mark.parametrize("has_solutions", [True, False])
def test_the_solutions_get_full_marks_and_the_untouched_copy_gets_none(has_solutions, tmp_path):
    paths = write_course(tmp_path, has_solutions)
    marks = mark_folder(tmp_path, 120)
    assert len(marks) == sum(path.read_text("utf-8").count("### Exercise") for path in paths)
    assert set(marks.remark.str[0]) == {"✓" if has_solutions else "✗"}
    assert set(marks.points) == {int(has_solutions)}


@pytest.mark.parametrize("number", range(12))
def test_the_students_copy_runs_with_each_cell_twice(number, tmp_path):
    notebook = nbformat.read(write_course(tmp_path, solutions=False)[number], 4)
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in sources for _ in range(2)]
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/promises/*/notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_released_notebook_still_runs_and_judges_its_exercise(path, tmp_path):
    notebook = NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ()))
    assert [sign for sign in printed if sign in "✗✓"] == ["✗", "✓"]
