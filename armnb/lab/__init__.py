"""The command `armnb lab` starts JupyterLab, offline, on a folder with the tutorials."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

from armnb.errors import FileError
from armnb.files import PathLike, as_path
from armnb.formats import load
from armnb.resources import shipped

HERE = Path(__file__).parent
MODEL_SUFFIXES = ".tflite", ".onnx", ".armnb"
OFFLINE = (
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
)


def tutorials() -> list[Path]:
    return sorted(shipped("notebooks").glob("*.ipynb"))


def prepare(folder: PathLike, model: PathLike | None = None) -> Path:
    """Copy the tutorials that are not yet there, and return the notebook to open. No file is ever replaced."""
    target = as_path(folder)
    if model is not None:
        load(model, strict=False)  # report a mistyped path here, before the browser opens
    try:
        target.mkdir(parents=True, exist_ok=True)
        for notebook in tutorials():
            with suppress(FileExistsError), (target / notebook.name).open("xb") as copy:
                copy.write(notebook.read_bytes())
        return target / tutorials()[0].name if model is None else _notebook_for(as_path(model).resolve(), target)
    except OSError as error:
        raise FileError(f"cannot put the tutorials into {target}: {error.strerror}; choose another --folder") from None


def _notebook_for(model: Path, folder: Path) -> Path:
    """Return the notebook that an earlier call made for this model file, or else make a new notebook."""
    source = f"import armnb\n\nbench = armnb.widgets.Workbench({str(model)!r})\nbench"
    cell: dict[str, object] = {
        "cell_type": "code",
        "id": "bench",
        "source": source,
        "metadata": {},
        "outputs": [],
        "execution_count": None,
    }
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"cells": [cell], "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}
    mention = json.dumps(repr(str(model)), ensure_ascii=False)[1:-1]
    for number in count(1):
        path = folder / f"{model.stem}{f'-{number}' * (number > 1)}.ipynb"
        if not path.exists():
            path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False), encoding="utf-8")
        elif mention not in path.read_text(encoding="utf-8", errors="replace"):
            continue
        break
    return path


def with_joined_values(words: Sequence[str]) -> list[str]:
    """Return the command's words with "--port 8890" written as "--port=8890", so that 8890 is not taken for a model."""
    joined: list[str] = []
    for word in words:
        follows_a_flag = bool(joined) and joined[-1].startswith("--") and "=" not in joined[-1]
        is_model = Path(word).suffix.lower() in MODEL_SUFFIXES or Path(word).is_file()
        if follows_a_flag and not word.startswith("-") and not is_model:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def command(notebook: Path, flags: Sequence[str] = ()) -> list[str]:
    return [
        *(sys.executable, "-P", "-m", "jupyterlab", *OFFLINE),
        f"--ServerApp.root_dir={notebook.parent.resolve()}",
        f"--LabApp.default_url=/lab/tree/{quote(notebook.name)}",
        f"--LabApp.app_settings_dir={HERE / 'settings'}",
        *["--allow-root"] * (os.geteuid() == 0),
        *flags,
    ]
