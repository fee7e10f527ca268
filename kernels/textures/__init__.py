"""Evaluate material parameters at a surface point: textures, their coordinates, vertex colours."""
