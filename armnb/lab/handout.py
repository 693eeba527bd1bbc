"""The command `armnb course` writes the course's notebooks, for a teacher to hand out."""

import json
from pathlib import Path

from armnb.errors import FileError
from armnb.files import PathLike, as_path, replacing
from armnb.lab import tutorials

SOLUTION_TAG = "solution"


def write_course(folder: PathLike, solutions: bool) -> list[Path]:
    """Write the notebooks into a folder, and return their paths.

    If the folder already has a different version of any notebook, nothing is written. Replacing that file could lose
    someone's work, and leaving it among the others could hand out its solutions.
    """
    target = as_path(folder)
    contents = {
        target / path.name: path.read_bytes() if solutions else _without_solutions(path) for path in tutorials()
    }
    try:
        for path, content in contents.items():
            if path.exists() and path.read_bytes() != content:
                raise FileError(f"{path} is already there, with other contents; choose another folder")
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot put the course into {target}: {error.strerror}; choose another folder") from None
    for path, content in contents.items():
        with replacing(path) as file:
            file.write(content)
    return list(contents)


def _without_solutions(path: Path) -> bytes:
    notebook = json.loads(path.read_bytes())
    notebook["cells"] = [cell for cell in notebook["cells"] if SOLUTION_TAG not in cell["metadata"].get("tags", ())]
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":  # the saved outputs would give away what the students have to predict
            cell.update(outputs=[], execution_count=None)
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()
