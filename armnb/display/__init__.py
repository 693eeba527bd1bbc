"""What needs no run to be shown: a Network's summary and drawing, and the formatting that all views share."""
