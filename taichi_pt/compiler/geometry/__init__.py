"""Vertices, primitives, shading normals and BVHs on the device."""
