"""Readers of every file format except glTF. Each has `read_scene(file, assets)`."""
