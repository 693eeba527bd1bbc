"""This package has the widgets for JupyterLab.

They work offline, follow its theme, and leave their results in Python.
"""

from armnb.widgets.builder import GraphBuilder
from armnb.widgets.tests import LayerTests
from armnb.widgets.timeline import Timeline
from armnb.widgets.workbench import Workbench

__all__ = ["GraphBuilder", "LayerTests", "Timeline", "Workbench"]
