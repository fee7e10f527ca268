"""Importers that convert model files and trimesh objects to scene objects."""
