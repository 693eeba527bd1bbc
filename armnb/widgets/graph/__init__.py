"""This package turns a Sketch into what the GraphBuilder draws: units, groups, an outline, and a coloured scene."""
