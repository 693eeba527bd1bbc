"""How a Sketch becomes what the GraphBuilder draws: units, groups, an outline, and a scene with its colours."""
