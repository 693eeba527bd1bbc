"""`armnb mark` runs students' finished notebooks again, and gives a point for each exercise that passes its check.

The cells of an exercise have a tag such as "exercise-2.1". Saved outputs do not count. Each check is taken from the
course's own copy of the notebook, so a student gains nothing by editing or deleting it.
"""

import json
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from tqdm.auto import tqdm

from armnb.course.verdicts import CORRECT, NOT_YET
from armnb.errors import FileError
from armnb.files import PathLike, as_path, replacing
from armnb.lab import tutorials
from armnb.lab.handout import SOLUTION_TAG

EXERCISE_TAG = "exercise-"
COLUMNS = ["student", "notebook", "exercise", "points", "remark"]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
Cell = dict[str, Any]


def mark_folder(folder: PathLike, timeout: int) -> pd.DataFrame:
    """Return a frame with a row for each student and exercise of the notebooks in a folder and its subfolders."""
    root = as_path(folder).resolve()
    paths = sorted(path for path in root.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
    rows = []
    for path in tqdm(paths, "Marking", unit="notebook", leave=False, disable=None):
        rows += [(_student(root, path), *row) for row in _mark_notebook(path, timeout)]
    if not rows:
        raise FileError(f"{folder} holds no notebook of the course; give the folder with the students' notebooks")
    # If a student hands in two copies of a notebook, the better answer to each exercise counts.
    marks = pd.DataFrame(rows, columns=COLUMNS).sort_values("points", kind="stable")
    return marks.drop_duplicates(COLUMNS[:3], keep="last").sort_values(COLUMNS[:3], ignore_index=True)


def as_table(marks: pd.DataFrame) -> str:
    """Return a table with a row for each student and a column for each notebook, and a list of unreadable files."""
    unreadable, marked = marks[marks.exercise == ""], marks[marks.exercise != ""]
    lines = [f"Not marked: {row.student}, {row.notebook}: {row.remark}" for row in unreadable.itertuples()]
    if len(marked):
        points = marked.pivot_table("points", "student", "notebook", "sum", fill_value=0)
        points.loc["(out of)"] = marked.groupby("notebook").exercise.nunique()
        points = points.rename(columns=lambda name: name.partition("-")[0]).assign(total=points.sum(axis=1))
        lines.insert(0, points.rename_axis(index=None, columns="student").to_string())
    return "\n".join(lines)


def save_csv(marks: pd.DataFrame, path: PathLike) -> None:
    """Save the marks as CSV. Text that a spreadsheet would treat as a formula gets an apostrophe in front."""
    safe = marks.map(lambda value: f"'{value}" if str(value).startswith(FORMULA_STARTS) else value)
    with replacing(as_path(path)) as file:
        file.write(safe.to_csv(index=False).encode("utf-8-sig"))


def _student(root: Path, path: Path) -> str:
    """Return the student's name: the subfolder's name, or else the part of the file name before the notebook's name."""
    if path.parent != root:
        return path.relative_to(root).parts[0]
    for tutorial in tutorials():
        if tutorial.stem in path.stem:
            return path.stem.partition(tutorial.stem)[0].strip(" _-") or root.name
    return path.stem


def _exercise_of(cell: Cell) -> str | None:
    tags = cell["metadata"].get("tags", ())
    return next((tag.removeprefix(EXERCISE_TAG) for tag in tags if tag.startswith(EXERCISE_TAG)), None)


@cache
def _official_checks() -> dict[str, dict[str, str]]:
    """Return, for each notebook of the course, the line of code that checks each of its exercises."""
    checks: dict[str, dict[str, str]] = {}
    for path in tutorials():
        checks[path.stem] = {}
        for cell in json.loads(path.read_bytes())["cells"]:
            if (exercise := _exercise_of(cell)) and SOLUTION_TAG not in cell["metadata"]["tags"]:
                checks[path.stem][exercise] = "".join(cell["source"]).splitlines()[-1]
    return checks


def _mark_notebook(path: Path, timeout: int) -> Iterator[tuple[str, str, int, str]]:
    """Yield the notebook's name, the exercise, the points and a remark, for each exercise of one file."""
    try:
        notebook = nbformat.read(path, 4)
        last_cells = {_exercise_of(cell): position for position, cell in enumerate(notebook.cells)}
    except Exception as error:  # nbformat raises many kinds, and one damaged file must not stop the marking
        yield path.name, "", 0, f"the file cannot be read ({error})"
        return
    name = next((name for name, checks in _official_checks().items() if checks.keys() & last_cells.keys()), None)
    if name is None:
        yield path.name, "", 0, "the file has no exercise of the course"
        return

    checks, check_cells = _official_checks()[name], {}
    for exercise in sorted(checks.keys() & last_cells.keys(), key=last_cells.__getitem__, reverse=True):
        check_cells[exercise] = nbformat.v4.new_code_cell(f"from armnb import course\n{checks[exercise]}")
        notebook.cells.insert(last_cells[exercise] + 1, check_cells[exercise])
    _run(notebook, timeout)
    for exercise in checks:
        remark = _remark(check_cells[exercise]) if exercise in check_cells else "its cells were deleted"
        yield name, exercise, int(remark == CORRECT), remark


def _run(notebook: Any, timeout: int) -> None:
    """Run all cells in an empty folder, and continue after errors. The student's file is not changed."""
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook,
            kernel_name="python3",
            timeout=timeout,
            interrupt_on_timeout=True,
            allow_errors=True,
            resources={"metadata": {"path": folder}},
        )
        try:
            client.execute()
        except DeadKernelError:
            return  # the checks that have run by then still count


def _remark(cell: Cell) -> str:
    """Return the verdict that a check printed, or the reason why it printed none."""
    for output in cell["outputs"]:
        if output["output_type"] == "error":
            return f"{output['ename']}: {output['evalue']}"
    printed = "".join(output["text"] for output in cell["outputs"] if output.get("name") == "stdout").strip()
    if NOT_YET in printed:
        return printed[printed.rindex(NOT_YET) :]
    return CORRECT if printed.endswith(CORRECT) else "Python crashed before the check ran"
