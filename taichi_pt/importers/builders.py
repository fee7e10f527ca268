"""Construction of validated geometry and point clouds from a file's arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taichi_pt.importers.imported_scene import ImportedPointCloud, ImportedScene
from taichi_pt.importers.limits import check_coordinate_range, check_limit
from taichi_pt.scene.materials import Material
from taichi_pt.scene.shapes.geometry import Geometry, validate_geometry
from taichi_pt.util.validation import Array, make_read_only

LINES_WARNING = "lines are not rendered"
_ROW_SHAPES = {
    "normals": (3,),
    "tangents": (4,),
    "colors": (3,),
    "uvs": (2,),
    "alphas": (),
    "points": (3,),
}


def build_geometry(
    vertices: Array,
    faces: Array,
    *,
    name: str | None = None,
    material: Material | None = None,
    uvs: Sequence[Array] = (),
    colors_by_face: bool = False,
    **attributes: Array | None,
) -> Geometry:
    """Validate the arrays and return a `Geometry`, whose other array fields are `attributes`.

    The result takes ownership of `uvs` and `attributes` without copying them.
    """
    check_limit("triangles and points", len(faces))
    geometry = validate_geometry(vertices, faces)
    if vertices.dtype != np.float32:
        check_coordinate_range("vertices", geometry.vertices)

    def validate_array(key: str, values: Array) -> Array:
        domain = "faces" if key == "colors" and colors_by_face else "vertices"
        return _validate_attribute(key, values, len(getattr(geometry, domain)), domain)

    arrays: dict[str, Any] = {
        key: validate_array(key, values) for key, values in attributes.items() if values is not None
    }
    return Geometry(
        geometry.vertices,
        geometry.faces,
        name=name,
        material=material,
        uvs=tuple(validate_array("uvs", values) for values in uvs),
        colors_by_face=colors_by_face,
        **arrays,
    )


def build_point_clouds(
    points: Array, colors: Array | None = None, name: str | None = None
) -> list[ImportedPointCloud]:
    """Return one cloud of the finite `points`, or an empty list if there are none.

    Scanners write NaN for a missing measurement.
    """
    check_limit("triangles and points", len(points))
    if not len(points):
        return []
    _check_row_shape("points", points)
    points = np.array(points, np.float64)
    if colors is not None:
        colors = _validate_attribute("colors", colors, len(points), "points")
    if not np.isfinite(points).all():
        is_finite = np.isfinite(points).all(axis=1)
        points, colors = points[is_finite], None if colors is None else colors[is_finite]
    check_coordinate_range("points", points)
    colors = None if colors is None else make_read_only(colors)
    return [ImportedPointCloud(make_read_only(points), colors, name)] if len(points) else []


def build_point_cloud_scene(points: Array, colors: Array | None) -> ImportedScene:
    return ImportedScene(point_clouds=build_point_clouds(points, colors))


def _validate_attribute(name: str, values: Array, expected_count: int, domain: str) -> Array:
    """Check the shape of `values`, and replace by 0 each one that is not finite in float32."""
    if len(values) != expected_count:
        raise ValueError(f"the model has {len(values)} {name} for {expected_count} {domain}")
    _check_row_shape(name, values)
    is_finite = np.isfinite(values.astype(np.float32, copy=False))
    return make_read_only(values if is_finite.all() else np.where(is_finite, values, 0))


def _check_row_shape(name: str, values: Array) -> None:
    if values.shape[1:] != _ROW_SHAPES[name]:
        raise ValueError(
            f"each row of {name} has shape {values.shape[1:]}; expected {_ROW_SHAPES[name]}"
        )
