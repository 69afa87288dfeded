"""A comparison as people read it. `layout` decides what is said; each format only draws it."""
