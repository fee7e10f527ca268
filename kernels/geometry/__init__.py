"""Shapes: intersection, the surface at a hit, and shading normals."""
