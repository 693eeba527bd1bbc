"""This package has the views that need no run, such as a Network's summary and drawing, and shared formatting."""
