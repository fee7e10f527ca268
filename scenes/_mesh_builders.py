"""Procedural meshes as (vertices, faces) with outward winding.

Importing trimesh for these would add a second to start-up.
"""

import numpy as np
from numpy.typing import ArrayLike

from taichi_pt.util.validation import Array

MeshArrays = tuple[Array, Array]


def triangulate_grid(points: ArrayLike, *, closed: bool = False) -> MeshArrays:
    """Triangulate (rows, columns, 3) `points`. `closed` joins the last column to the first."""
    grid = np.asarray(points, float)
    index = np.arange(grid.shape[0] * grid.shape[1]).reshape(grid.shape[:2])
    if closed:
        index = np.hstack([index, index[:, :1]])
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return grid.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


def make_quad(corner: ArrayLike, edge_u: ArrayLike, edge_v: ArrayLike) -> MeshArrays:
    """Return a parallelogram whose normal is the cross product of `edge_u` and `edge_v`."""
    return triangulate_grid(
        np.array([[np.zeros(3), edge_u], [edge_v, np.add(edge_u, edge_v)]]) + corner
    )


def make_box(center: ArrayLike, size: ArrayLike, yaw_degrees: float = 0) -> MeshArrays:
    """Return a box that is rotated by `yaw_degrees` about the y axis."""
    sides = []
    for axis in range(3):
        normal, edge_u, edge_v = np.roll(np.diag(size), -axis, axis=0)
        sides.append(make_quad((normal - edge_u - edge_v) / 2, edge_u, edge_v))
        sides.append(make_quad((-normal - edge_u - edge_v) / 2, edge_v, edge_u))
    return transform_mesh(merge_meshes(*sides), center, yaw_degrees=yaw_degrees)


def sample_circle_angles(count: int) -> Array:
    return np.linspace(0, 2 * np.pi, count, endpoint=False)


def revolve_profile(heights: ArrayLike, radii: ArrayLike, side_count: int) -> MeshArrays:
    """Revolve a profile, ordered from bottom to top, about the y axis.

    For each height, `radii` has one value or a row of `side_count` values.
    """
    y, azimuth = np.asarray(heights)[:, None], sample_circle_angles(side_count)
    r = np.reshape(radii, (len(y), -1))
    return triangulate_grid(
        np.stack(np.broadcast_arrays(r * np.sin(azimuth), y, r * np.cos(azimuth)), -1), closed=True
    )


def make_sphere(center: ArrayLike, radius: ArrayLike, ring_count: int = 12) -> MeshArrays:
    """Return a latitude-longitude sphere. `radius` may have one value per axis."""
    latitude = np.linspace(0, np.pi, ring_count + 1)
    return transform_mesh(
        revolve_profile(-np.cos(latitude), np.sin(latitude).round(12), 2 * ring_count),
        center,
        radius,
    )


def make_tube(
    path: ArrayLike, radii: ArrayLike, side_count: int, reference_axis: ArrayLike = (0, 0, 1)
) -> MeshArrays:
    """Sweep a circle along `path`, whose tangent must never be parallel to `reference_axis`."""
    centerline = np.asarray(path, float)
    tangent = np.gradient(centerline, axis=0)
    normal = np.cross(tangent, np.asarray(reference_axis))
    binormal = np.cross(tangent, normal)
    normal, binormal = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (normal, binormal))
    azimuth = sample_circle_angles(side_count)[:, None]
    cross_section = normal[:, None] * np.cos(azimuth) + binormal[:, None] * np.sin(azimuth)
    return triangulate_grid(
        centerline[:, None] + np.reshape(radii, (-1, 1, 1)) * cross_section, closed=True
    )


def smooth_polyline(control_points: ArrayLike, iteration_count: int = 3) -> Array:
    """Smooth a polyline of any dimension by Chaikin's corner cutting, keeping its end points."""
    points = np.asarray(control_points, float)
    for _ in range(iteration_count):
        new_points = np.stack(
            [0.75 * points[:-1] + 0.25 * points[1:], 0.25 * points[:-1] + 0.75 * points[1:]], 1
        )
        points = np.vstack([points[:1], new_points.reshape(-1, points.shape[1])[1:-1], points[-1:]])
    return points


def transform_mesh(
    mesh: MeshArrays,
    translation: ArrayLike,
    scale: ArrayLike = 1,
    yaw_degrees: float = 0,
    roll_degrees: float = 0,
) -> MeshArrays:
    """Scale `mesh`, roll it about z, yaw it about y, and translate it, in that order."""
    cos_yaw, cos_roll = np.cos(np.radians([yaw_degrees, roll_degrees]))
    sin_yaw, sin_roll = np.sin(np.radians([yaw_degrees, roll_degrees]))
    yaw_matrix = np.array([[cos_yaw, 0, sin_yaw], [0, 1, 0], [-sin_yaw, 0, cos_yaw]])
    rotation = yaw_matrix @ [[cos_roll, -sin_roll, 0], [sin_roll, cos_roll, 0], [0, 0, 1]]
    return (mesh[0] * np.asarray(scale)) @ rotation.T + np.asarray(translation), mesh[1]


def merge_meshes(*meshes: MeshArrays) -> MeshArrays:
    vertex_offsets = np.cumsum([0] + [len(vertices) for vertices, _ in meshes])
    faces = [faces + vertex_offsets[i] for i, (_, faces) in enumerate(meshes)]
    return np.vstack([vertices for vertices, _ in meshes]), np.vstack(faces)
