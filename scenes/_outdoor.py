"""A cottage among trees, under an environment map with a small sun. All images are procedural."""

import numpy as np

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.environment import Environment
from taichi_pt.scene.materials import Diffuse, Metal
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.instances import Instances
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scene.shapes.spheres import Spheres
from taichi_pt.scene.texture import Texture
from taichi_pt.scenes._mesh_builders import (
    MeshArrays,
    make_box,
    make_quad,
    make_sphere,
    merge_meshes,
    revolve_profile,
    transform_mesh,
    triangulate_grid,
)
from taichi_pt.util.validation import Array

_SUN_DIRECTION = np.array([-0.55, 0.55, 0.63]) / np.linalg.norm([-0.55, 0.55, 0.63])


def _generate_fractal_noise(resolution: int, seed: int, smoothness: float) -> Array:
    """Return tileable noise in [0, 1], whose amplitude falls as frequency ** -`smoothness`."""
    frequency = np.hypot(
        np.fft.fftfreq(resolution, 1 / resolution)[:, None], np.arange(resolution // 2 + 1)
    )
    spectrum = np.fft.rfft2(np.random.default_rng(seed).normal(size=(resolution, resolution)))
    field = np.fft.irfft2(spectrum / np.maximum(frequency, 2) ** smoothness)
    return np.asarray((field - field.min()) / np.ptp(field))


def _interpolate_colors(
    weight: Array, start_color: tuple[int, ...], end_color: tuple[int, ...]
) -> Array:
    return np.asarray(start_color + weight[..., None] * np.subtract(end_color, start_color)).astype(
        np.uint8
    )


def _generate_brick_pattern(row_count: int, column_count: int, seed: int) -> tuple[Array, Array]:
    """Return the shade of each texel in a staggered brick pattern, and a mask of the joints."""
    y, x = np.mgrid[:256, :256] / 256
    row = (y * row_count).astype(int)
    column_position = (x * column_count + row % 2 / 2) % column_count
    shades = np.random.default_rng(seed).random((row_count, column_count))[
        row, column_position.astype(int)
    ]
    joints = (y * row_count % 1 < 0.14) | (column_position % 1 < 0.14 * column_count / row_count)
    return 0.6 * shades + 0.4 * _generate_fractal_noise(256, seed, 0.8), joints


def _generate_environment_map() -> Array:
    polar_angle = (np.arange(256)[:, None] + 0.5) / 256 * np.pi
    azimuth = (np.arange(512) - 255.5) / 256 * np.pi
    cos_polar = np.cos(polar_angle)
    sun_cosine = (
        np.sin(polar_angle)
        * (np.sin(azimuth) * _SUN_DIRECTION[0] - np.cos(azimuth) * _SUN_DIRECTION[2])
        + cos_polar * _SUN_DIRECTION[1]
    )
    haze = np.exp(-5 * np.abs(cos_polar))[..., None]
    image = (0.1, 0.22, 0.55) + haze * (0.5, 0.47, 0.25) + np.exp(30 * (sun_cosine - 1))[..., None]
    sun_mask = sun_cosine > np.cos(np.radians(0.7))
    solid_angle = (sun_mask * np.sin(polar_angle)).sum() * (np.pi / 256) ** 2
    return np.asarray(image + sun_mask[..., None] * np.array([3.6, 3.2, 2.6]) / solid_angle)


def _eval_terrain_height(x: Array, z: Array) -> Array:
    hills = 1.1 + np.sin(0.21 * x + 1) * np.cos(0.17 * z) + 0.3 * np.sin(0.5 * x + 0.4 * z)
    return np.asarray(hills * np.clip((np.hypot(x, z) - 9) / 14, 0, 1.5) ** 2)


def _make_textured_mesh(
    shape: MeshArrays, uv: Array, image: Array, name: str, smooth: bool = False
) -> Mesh:
    return Mesh(shape, Diffuse(Texture(image)), uv=uv, smooth=smooth, name=name)


def _make_cottage() -> list[Mesh]:
    gables = [((x, 2.4, -1.6), (x, 2.4, 1.6), (x, 3.7, 0)) for x in (-2.4, 2.4)]
    walls = merge_meshes(
        make_box((0, 1.2, 0), (4.8, 2.4, 3.2)),
        (np.reshape(gables, (6, 3)), np.arange(6).reshape(2, 3)),
        make_box((1.3, 3.6, -0.3), (0.6, 1.4, 0.6)),
    )
    roof = merge_meshes(
        *(make_quad((-2.7, 2.14, z), (5.4, 0, 0), (0, 1.6, -z)) for z in (1.95, -1.95))
    )
    shades, joints = _generate_brick_pattern(12, 4, 1)
    bricks = np.where(
        joints[..., None], np.uint8(185), _interpolate_colors(shades, (110, 45, 30), (200, 115, 75))
    )
    shades, joints = _generate_brick_pattern(6, 8, 2)
    tiles = _interpolate_colors(shades * ~joints, (35, 38, 46), (115, 118, 128))
    panes = merge_meshes(*(make_box((x, 1.4, 1.6), (0.8, 0.9, 0.06)) for x in (-1.4, 1.4)))
    frames = merge_meshes(*(make_box((x, 1.4, 1.6), (0.96, 1.06, 0.04)) for x in (-1.4, 1.4)))
    return [
        _make_textured_mesh(walls, walls[0] @ [(1, 0), (0, 1), (1, 0)] / 1.6, bricks, "walls"),
        _make_textured_mesh(roof, roof[0][:, :2] / (2, 1.1), tiles, "roof"),
        Mesh(panes, Metal(color=0.15), smooth=False, name="panes"),
        Mesh(frames, Diffuse(0.8), smooth=False, name="frames"),
        Mesh(
            make_box((0, 0.95, 1.6), (0.9, 1.9, 0.08)),
            Diffuse("#1f5068"),
            smooth=False,
            name="door",
        ),
    ]


def _make_trees() -> list[Instances]:
    rng = np.random.default_rng(3)
    x, z = rng.uniform((-40, -45), (30, 4), (260, 2)).T
    is_outside_clearing = (np.hypot(x, z) > 6.5) & ((x < -5) | (z < -3))
    x, z = x[is_outside_clearing], z[is_outside_clearing]
    scales, yaw_angles = rng.uniform(0.8, 1.5, len(x)), rng.uniform(0, 2 * np.pi, len(x))
    transforms = np.tile(np.eye(4), (len(x), 1, 1))
    transforms[:, 0, 0] = transforms[:, 2, 2] = scales * np.cos(yaw_angles)
    transforms[:, 0, 2] = scales * np.sin(yaw_angles)
    transforms[:, 2, 0] = -scales * np.sin(yaw_angles)
    transforms[:, 1, 1] = scales
    transforms[:, :3, 3] = np.column_stack([x, _eval_terrain_height(x, z), z])
    # The crown is 2,500 random triangles inside an ellipsoid.
    leaf_centers = rng.normal(size=(2500, 1, 3))
    leaf_centers *= rng.uniform(0.3, 1, (2500, 1, 1)) ** 0.5 / np.linalg.norm(
        leaf_centers, axis=2, keepdims=True
    )
    leaves = leaf_centers * (1.2, 1.4, 1.2) + (0, 2.8, 0) + rng.normal(0, 0.09, (2500, 3, 3))
    crown = leaves.reshape(-1, 3), np.arange(7500).reshape(-1, 3)
    trunk = revolve_profile([-0.5, 0.3, 3], [0.22, 0.13, 0.05], 10)
    return [
        Instances(Mesh(crown, Diffuse("#5d8f32"), smooth=False), transforms, name="crowns"),
        Instances(Mesh(trunk, Diffuse("#5a4430"), smooth=True), transforms, name="trunks"),
    ]


def outdoor() -> Scene:
    """Textures and instances, lit only by an HDR environment."""
    z, x = np.meshgrid(np.linspace(60, -60, 121), np.linspace(-60, 60, 121), indexing="ij")
    ground = triangulate_grid(np.dstack([x, _eval_terrain_height(x, z), z]))
    grass = _interpolate_colors(_generate_fractal_noise(512, 0, 0.75), (35, 70, 20), (150, 165, 70))
    path = make_quad((-0.7, 0.01, 9), (1.4, 0, 0), (0, 0, -7.4))
    shades, joints = _generate_brick_pattern(5, 4, 4)
    paving = _interpolate_colors(shades * ~joints, (80, 76, 68), (200, 192, 175))
    post = transform_mesh(
        merge_meshes(
            revolve_profile([0, 0.7, 0.7], [0.16, 0.1, 0], 16), make_sphere((0, 0, 0), 0.2)
        ),
        (2.6, 0, 4.2),
    )
    return Scene(
        _make_textured_mesh(ground, ground[0][:, ::2] / 9, grass, "ground", smooth=True),
        _make_textured_mesh(path, path[0][:, ::2] / 1.4, paving, "path"),
        *_make_cottage(),
        *_make_trees(),
        Mesh(post, Diffuse(0.5), name="post"),
        Spheres((2.6, 1.05, 4.2), 0.36, Metal("copper", roughness=0.3), name="ornament"),
        camera=Camera((6.5, 2.2, 10.5), (0, 1.7, 0), fov=34),
        environment=Environment(_generate_environment_map()),
    )
