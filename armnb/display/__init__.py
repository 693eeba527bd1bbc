"""This package has the views that need no run: a Network's summary and drawing, and the formatting that all views
share.
"""
