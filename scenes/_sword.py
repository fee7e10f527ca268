"""A hooded figure in a crypt, lit by its sword alone."""

import numpy as np

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.materials import Diffuse, Emissive, Metal
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scenes._mesh_builders import (
    MeshArrays,
    make_box,
    make_sphere,
    make_tube,
    merge_meshes,
    revolve_profile,
    sample_circle_angles,
    smooth_polyline,
    transform_mesh,
)

_HAND_POSITION = np.array([0.46, 1.18, 0.56])
_SWORD_ROLL_DEGREES = -28


def sword() -> Scene:
    """A figure in a dark room, lit only by an emissive sword with very uneven triangle areas."""
    gold, steel = Metal("gold", roughness=0.4), Metal("chromium", roughness=0.45)
    blade_material = Emissive((0.5, 0.72, 1.0), 150, two_sided=False)
    grip = transform_mesh(
        revolve_profile([-0.11, 0.1], [0.017, 0.017], 16),
        _HAND_POSITION,
        roll_degrees=_SWORD_ROLL_DEGREES,
    )
    stone, floor = _make_crypt()
    return Scene(
        Mesh(
            transform_mesh(_make_sword(), _HAND_POSITION, roll_degrees=_SWORD_ROLL_DEGREES),
            blade_material,
            smooth=False,
            name="sword",
        ),
        Mesh(_make_robe(), Diffuse((0.62, 0.1, 0.06)), smooth=True, name="robe"),
        Mesh(merge_meshes(grip, *_make_armor()), steel, name="armour"),
        Mesh(merge_meshes(*_make_trim()), gold, name="trim"),
        Mesh(stone, Diffuse((0.36, 0.31, 0.26)), name="crypt"),
        Mesh(floor, Diffuse((0.42, 0.38, 0.33)), smooth=False, name="floor"),
        camera=Camera((1.25, 1.05, 4.0), (0.25, 1.2, 0.2), fov=40),
    )


def _make_sword() -> MeshArrays:
    """Return the blade, guard and pommel as one mesh, with the grip at the origin."""
    heights = np.concatenate(
        [[0.1], np.linspace(0.1, 0.95, 5), 1.15 - 0.2 * 0.7 ** np.arange(1, 14), [1.15]]
    )
    widths = np.interp(heights, [0.1, 0.95, 1.05, 1.15], [0.036, 0.028, 0.02, 0])
    widths[0] = 0
    blade = transform_mesh(revolve_profile(heights, widths, 4), (0, 0, 0), (1, 1, 0.25))
    x = np.linspace(-1, 1, 41)
    radii = 0.011 * (1 + 0.5 * np.abs(x) ** 4) * (np.abs(x) < 1)
    guard = make_tube(np.column_stack([0.13 * x, 0.1 + 0.035 * x**2, 0 * x]), radii, 10)
    return merge_meshes(blade, guard, make_sphere((0, -0.125, 0), 0.02, ring_count=10))


def _make_robe() -> MeshArrays:
    profile = [
        (0, 0.47),
        (0.3, 0.37),
        (0.8, 0.25),
        (1.03, 0.175),
        (1.3, 0.25),
        (1.47, 0.24),
        (1.54, 0.07),
    ]
    y, radius = smooth_polyline(profile, 4).T
    azimuth, belt_distance = sample_circle_angles(192), np.clip(np.abs(1.03 - y), 0.08, 1)[:, None]
    folds = np.sin(13 * azimuth + 2.5 * np.sin(3 * azimuth) + 2 * belt_distance) + 0.5 * np.sin(
        23 * azimuth - 3 * belt_distance
    )
    body = transform_mesh(
        revolve_profile(y, radius[:, None] + 0.036 * belt_distance * folds, 192),
        (0, 0, 0),
        (1, 1, 0.8),
    )

    # The hood is a surface of revolution about z, open at the front and pointed at the back.
    hood_depths, hood_radii = smooth_polyline(
        [(-0.24, 0), (-0.16, 0.09), (-0.04, 0.165), (0.1, 0.15), (0.17, 0.125)]
    ).T
    points, faces = revolve_profile(hood_depths, hood_radii, 64)
    hood_x, hood_z, hood_y = points.T
    peak = 0.04 * np.exp(-((hood_x / 0.045) ** 2)) * (hood_y > 0)
    hood = np.column_stack([0.88 * hood_x, 1.1 * hood_y + peak, hood_z + 0.25 * hood_y]), faces

    sleeves = [
        make_tube(
            smooth_polyline(joint_positions),
            np.linspace(0.07, 0.09, len(smooth_polyline(joint_positions))),
            32,
            reference_axis=(1, 0.1, -1),
        )
        for joint_positions in (
            np.array([(0.19, 1.42, 0), (0.34, 1.08, 0.1), _HAND_POSITION - (0.01, 0.02, 0.09)]),
            np.array([(-0.19, 1.42, 0), (-0.35, 1.15, -0.03), (-0.33, 0.88, 0.1)]),
        )
    ]
    return merge_meshes(body, transform_mesh(hood, (0, 1.66, 0), yaw_degrees=22), *sleeves)


def _make_armor() -> list[MeshArrays]:
    helmet = make_sphere((0.005, 1.655, 0.015), (0.095, 0.125, 0.11), ring_count=24)
    fists = [
        make_sphere(position, (0.048, 0.055, 0.055))
        for position in (_HAND_POSITION, (-0.325, 0.84, 0.12))
    ]
    return [
        helmet,
        *fists,
        make_tube(
            [_HAND_POSITION - (0.01, 0.03, 0.16), _HAND_POSITION],
            0.036,
            16,
            reference_axis=(1, 0, 0),
        ),
    ]


def _make_trim() -> list[MeshArrays]:
    belt = transform_mesh(
        revolve_profile([0.99, 1.0, 1.06, 1.07], [0.19, 0.21, 0.205, 0.18], 64),
        (0, 0, 0),
        (1, 1, 0.82),
    )
    arc = np.linspace(0, np.pi / 2, 12)
    plate = revolve_profile(0.07 * np.sin(arc), 0.125 * np.cos(arc).round(12), 48)
    plates = [
        transform_mesh(
            plate,
            (side * (0.21 + 0.035 * k), 1.455 - 0.05 * k, 0),
            1 - 0.08 * k,
            roll_degrees=-side * (22 + 14 * k),
        )
        for side in (-1, 1)
        for k in range(3)
    ]
    return [
        belt,
        make_sphere((0, 1.03, 0.175), (0.05, 0.05, 0.018)),
        make_sphere((0, 1.43, 0.17), 0.028),
        *plates,
    ]


def _make_crypt() -> tuple[MeshArrays, MeshArrays]:
    rng = np.random.default_rng(1)
    stone = [make_box((0, 1.9, 1.2), (7, 4, 7.6))]
    for row in range(12):
        for x in np.arange(-3.6, 3.7, 0.62) + 0.31 * (row % 2):
            stone.append(
                make_box((x, 0.15 + 0.32 * row, -2.55), (0.595, 0.298, 0.3 + 0.06 * rng.random()))
            )
    heights = [0, 0.16, 0.16, 0.24, 0.3, 2.2, 2.26, 2.34, 2.34, 2.5, 2.5]
    radii = [0.3, 0.3, 0.26, 0.26, 0.19, 0.17, 0.25, 0.25, 0.3, 0.3, 0]
    arc = np.linspace(0, np.pi, 33)
    for x in (-3.1, -1.3, 0.5, 2.3):
        stone.append(transform_mesh(revolve_profile(heights, radii, 48), (x, 0, -1.8)))
        stone.append(
            make_tube(
                np.column_stack(
                    [x + 0.9 - 0.9 * np.cos(arc), 2.45 + 0.9 * np.sin(arc), 0 * arc - 1.8]
                ),
                0.17,
                24,
            )
        )
    slabs = [
        make_box(
            (x, -0.05 - 0.008 * rng.random(), z), (0.68, 0.1, 0.68), yaw_degrees=rng.normal(0, 0.4)
        )
        for x in np.arange(-3.15, 3.2, 0.7)
        for z in np.arange(-2.25, 4.9, 0.7)
    ]
    return merge_meshes(*stone), merge_meshes(*slabs)
