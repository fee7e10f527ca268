"""The scene description: shapes, materials, lights and cameras."""
