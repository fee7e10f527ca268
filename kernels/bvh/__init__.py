"""The bounding volume hierarchy: binary build, collapse to wide nodes, refit and traversal."""
