"""A colonnade of fluted columns and sculptures, with many lights."""

import numpy as np

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.materials import Diffuse, Emissive, Metal
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scenes._mesh_builders import (
    MeshArrays,
    make_box,
    make_quad,
    make_sphere,
    make_tube,
    merge_meshes,
    revolve_profile,
    sample_circle_angles,
    smooth_polyline,
    transform_mesh,
)

_BAY_COUNT, _BAY_LENGTH, _NAVE_HALF_WIDTH, _HALL_HALF_WIDTH, _COLUMN_HEIGHT = 8, 3.0, 2.6, 5.6, 4.0
_LIGHT_COLORS = ((1, 0.62, 0.28), (1, 0.76, 0.5), (1, 0.5, 0.2), (0.25, 0.5, 1))


def hall() -> Scene:
    """Over a million distinct triangles and 56 lights, most of them occluded from any one point."""
    rng = np.random.default_rng(2)
    scene = Scene(camera=Camera((0.9, 1.6, 2.6), (-0.7, 2.25, -6), fov=58), exposure=0.7)
    marble, plaster = Diffuse((0.74, 0.7, 0.64)), Diffuse((0.36, 0.34, 0.32))
    metals = [Metal(name, roughness=0.42) for name in ("gold", "copper", "silver")]
    length, arc = _BAY_COUNT * _BAY_LENGTH, np.linspace(0, np.pi, 65)
    walls = [make_box((0, 3.5, 2 - length / 2), (2 * _HALL_HALF_WIDTH, 7.1, length + 4))]
    cords = []

    def add_sphere_light(
        position: tuple[float, float, float], radius: float, color_index: int, power: float
    ) -> None:
        material = Emissive(_LIGHT_COLORS[color_index], power / radius**2, two_sided=False)
        scene.add(
            Mesh(make_sphere(position, radius, ring_count=8), material, smooth=False, name="lamp")
        )
        cords.append(
            transform_mesh(revolve_profile([radius, 7 - position[1]], [0.008, 0.008], 6), position)
        )

    for bay in range(_BAY_COUNT):
        z = -bay * _BAY_LENGTH
        bay_center_z = z - _BAY_LENGTH / 2
        rib = np.column_stack(
            [
                _NAVE_HALF_WIDTH * np.cos(arc),
                _COLUMN_HEIGHT + _NAVE_HALF_WIDTH * np.sin(arc),
                0 * arc + z,
            ]
        )
        scene.add(Mesh(make_tube(rib, 0.2, 32), marble, name="rib"))
        add_sphere_light((0, 4.3, bay_center_z), 0.16, 1, 0.8)
        for side in (-1, 1):
            x = side * _NAVE_HALF_WIDTH
            scene.add(Mesh(transform_mesh(_make_column(rng), (x, 0, z)), marble, name="column"))
            arch = [
                0 * arc + x,
                _COLUMN_HEIGHT + _BAY_LENGTH / 2 * np.sin(arc),
                bay_center_z + _BAY_LENGTH / 2 * np.cos(arc),
            ]
            scene.add(
                Mesh(make_tube(np.column_stack(arch), 0.2, 32, (1, 0, 0)), marble, name="arch")
            )
            walls.append(make_box((side * (_HALL_HALF_WIDTH - 0.7), 3.5, z), (1.4, 7, 0.3)))
            walls.append(make_box((x, 6.4, bay_center_z), (0.3, 1.5, _BAY_LENGTH)))
            walls.append(make_box((x, 0.4, bay_center_z), (0.55, 0.8, 0.55)))
            sculpture = transform_mesh(
                _make_torus_knot(rng), (x, 1.3, bay_center_z), yaw_degrees=rng.uniform(-50, 50)
            )
            scene.add(Mesh(sculpture, metals[(bay + side) % 3], smooth=True, name="sculpture"))
            add_sphere_light(
                (side * (_HALL_HALF_WIDTH - 0.6), 2.6, bay_center_z), 0.11, 3, rng.uniform(0.3, 0.9)
            )
            add_sphere_light(
                (side * (_NAVE_HALF_WIDTH + 0.9), 3.3, z), 0.07, 2, rng.uniform(0.1, 0.5)
            )
            add_sphere_light(
                (side * (_NAVE_HALF_WIDTH + 0.8), 6.2, bay_center_z), 0.09, 0, rng.uniform(0.1, 0.4)
            )

    tiles: tuple[list[MeshArrays], list[MeshArrays]] = [], []
    for column, x in enumerate(np.arange(-_HALL_HALF_WIDTH, _HALL_HALF_WIDTH - 0.1, 0.8)):
        for row, z in enumerate(np.arange(-length, 3.9, 0.8)):
            tiles[(row + column) % 2].append(make_quad((x, 0, z), (0, 0, 0.8), (0.8, 0, 0)))
    scene.add(
        Mesh(merge_meshes(*tiles[0]), Diffuse((0.6, 0.56, 0.5)), smooth=False, name="pale tiles")
    )
    scene.add(
        Mesh(merge_meshes(*tiles[1]), Diffuse((0.16, 0.07, 0.05)), smooth=False, name="dark tiles")
    )
    scene.add(Mesh(merge_meshes(*walls), plaster, smooth=False, name="walls"))
    scene.add(Mesh(merge_meshes(*cords), Diffuse(0.05), smooth=False, name="cords"))
    return scene


def _make_column(rng: np.random.Generator) -> MeshArrays:
    """Return a shaft with randomly twisted flutes, between a revolved base and capital."""
    base = smooth_polyline(
        [(0, 0.46), (0.14, 0.47), (0.16, 0.35), (0.26, 0.42), (0.34, 0.3), (0.42, 0.3)], 2
    )
    height_fraction = np.linspace(0, 1, 140)
    shaft = np.column_stack(
        [0.45 + (_COLUMN_HEIGHT - 0.9) * height_fraction, 0.3 - 0.04 * height_fraction**2]
    )
    capital = np.column_stack([_COLUMN_HEIGHT - base[::-1, 0], base[::-1, 1] - 0.04])
    y, radius = np.vstack([base, shaft, capital, [(_COLUMN_HEIGHT, 0)]]).T
    depth = 0.028 * np.clip(np.minimum(y - 0.45, _COLUMN_HEIGHT - 0.45 - y) / 0.12, 0, 1)
    twist = rng.choice([-1, 1]) * rng.uniform(0.7, 1.5) * y[:, None]
    flutes = np.sin(rng.integers(8, 13) * (sample_circle_angles(128) + twist))
    return revolve_profile(y, radius[:, None] + depth[:, None] * flutes, 128)


def _make_torus_knot(rng: np.random.Generator) -> MeshArrays:
    """Return an upright torus knot with random winding numbers."""
    axial_windings, tube_windings = rng.choice([(2, 3), (2, 5), (3, 4), (3, 5)])
    t = np.linspace(0, 2 * np.pi, 400)
    axis_distance = 0.33 + 0.12 * np.cos(tube_windings * t)
    path = np.column_stack(
        [
            axis_distance * np.sin(axial_windings * t),
            -axis_distance * np.cos(axial_windings * t),
            0.13 * np.sin(tube_windings * t),
        ]
    )
    return make_tube(path, rng.uniform(0.045, 0.06), 28)
