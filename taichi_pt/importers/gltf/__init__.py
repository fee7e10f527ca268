"""The glTF 2.0 and GLB reader. `scene.read_scene` is the entry point."""
