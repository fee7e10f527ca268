"""Calibrated cameras, exact labels, and sets of cameras."""

import numpy as np
import pytest
import trimesh
from helpers import make_quad, make_square, make_transform, render_front_view
from scipy.spatial.transform import Rotation
from trimesh.ray.ray_triangle import ray_triangle_id

import taichi_pt as pt

SIZE = 48, 32
K = np.array([[61.0, 0, 19.3], [0, 47, 18.6], [0, 0, 1]])
SKEWED = K + [[0, 5, 0], [0, 0, 0], [0, 0, 0]]
POSE = np.eye(4)
POSE[:3] = np.column_stack([Rotation.from_rotvec((2.5, 0.4, -0.7)).as_matrix(), (0.2, -0.1, 5)])
CAMERAS = {
    "calibrated": pt.Camera.from_opencv(K, POSE, SIZE),
    "skewed": pt.Camera.from_opencv(SKEWED, POSE[:3], SIZE),
    "plain": pt.Camera((3, 2, 4), (0, 0.1, 0), fov=35),
    "orthographic": pt.Camera.orthographic((3, 2, 4), (0, 0.1, 0), 3.5),
}


def render_labels(*shapes, camera, size=None, up="y"):
    scene = pt.Scene(*shapes, camera=camera, environment=pt.Environment(1), up=up)
    return pt.render(scene, size=size, samples=1, max_bounces=0)


def make_pixel_coordinates(size):
    rows, columns = np.mgrid[: size[1], : size[0]]
    return np.column_stack([columns.ravel(), rows.ravel(), np.ones(rows.size)])


def test_camera_matrices_match_constructor_arguments():
    camera = CAMERAS["skewed"]
    assert np.array_equal(camera.intrinsics(), SKEWED)
    assert np.allclose(camera.world_to_camera(), POSE, atol=1e-14)
    assert np.allclose(camera.projection(), SKEWED @ POSE[:3])
    assert camera == pt.Camera.from_opencv(SKEWED.tolist(), POSE, SIZE) != CAMERAS["calibrated"]

    front = pt.Camera((0, -4, 0), (0, 0, 0), fov=90)
    assert np.allclose(front.intrinsics((6, 4)), [[2, 0, 2.5], [0, 2, 1.5], [0, 0, 1]])
    assert np.allclose(front.world_to_camera("z") @ (1, 2, 3, 1), (1, -3, 6, 1))
    with pytest.raises(ValueError, match="scene_up"):
        front.world_to_camera()
    with pytest.raises(ValueError, match="size"):
        front.intrinsics()


@pytest.mark.rendering
@pytest.mark.parametrize("matrix, scale", [(K, 1), (SKEWED, 1), (K, 0.5), (K, 3)])
def test_calibrated_camera_projects_within_a_hundredth_of_a_pixel(matrix, scale):
    """A sphere of radius 0.01 pixel is labelled only if the pixel's ray is that accurate."""
    size, rng = (int(SIZE[0] * scale), int(SIZE[1] * scale)), np.random.default_rng(0)
    selected_pixels = make_pixel_coordinates(size)[rng.choice(size[0] * size[1], 40, replace=False)]
    column, row = ((selected_pixels[:, :2] + 0.5) / scale - 0.5).T
    (fx, skew, cx), (_, fy, cy), _ = matrix
    z, y = rng.uniform(4, 6, 40), (row - cy) / fy
    local = np.column_stack([(column - cx - skew * y) / fx * z, y * z, z])
    spheres = pt.Spheres((local - POSE[:3, 3]) @ POSE[:3, :3], 0.008 * z / fx / scale)
    camera = pt.Camera.from_opencv(matrix, POSE, SIZE)
    frame = render_labels(spheres, camera=camera, size=None if scale == 1 else size)
    assert frame.depth.shape == size[::-1]
    assert {*map(tuple, np.argwhere(frame.object_id >= 0))} == {
        *map(tuple, selected_pixels[:, 1::-1])
    }


@pytest.mark.rendering
@pytest.mark.parametrize("name", CAMERAS)
def test_labels_match_trimesh_ray_casts(name):
    meshes = [
        trimesh.creation.torus(0.9, 0.3, 12, 6),
        trimesh.creation.box((1, 0.7, 1.5), make_transform(0.6, 0.3, 0.2)),
        trimesh.creation.icosphere(1, 0.6).apply_translation((-0.9, -0.4, 0.8)),
    ]
    shapes, camera = [pt.Mesh(mesh, smooth=False) for mesh in meshes], CAMERAS[name]
    frame, combined_mesh = (
        render_labels(*shapes, camera=camera, size=SIZE, up="z"),
        sum(meshes[1:], meshes[0]),
    )

    local = make_pixel_coordinates(SIZE) @ np.linalg.inv(camera.intrinsics(SIZE)).T
    to_world = np.linalg.inv(camera.world_to_camera("z"))
    window_points = local * (1, 1, 0) * (name == "orthographic")
    origins, directions = (
        window_points @ to_world[:3, :3].T + to_world[:3, 3],
        (local - window_points) @ to_world[:3, :3].T,
    )

    class BruteForceIndex:  # Replaces trimesh's R-tree, which needs another package.
        bounds = combined_mesh.bounds.ravel()

        def intersection(self, box):
            return range(len(combined_mesh.faces))

    faces, rays, points = ray_triangle_id(
        combined_mesh.triangles, origins, directions, None, BruteForceIndex(), False
    )
    face_object_ids = np.repeat(
        [shape.id for shape in shapes], [len(mesh.faces) for mesh in meshes]
    )
    depth, ids = frame.depth.ravel(), frame.object_id.ravel()
    assert np.array_equal(np.sort(rays), np.flatnonzero(np.isfinite(depth))) and len(rays) > 200
    assert ids.dtype == np.int32 and np.array_equal(ids >= 0, np.isfinite(depth))
    assert np.array_equal(ids[rays], face_object_ids[faces]) and len(set(ids)) == 4
    back_projected = origins[rays] + directions[rays] * depth[rays, None]
    assert (
        np.linalg.norm(back_projected - points, axis=1).max() < 1e-4 * combined_mesh.extents.max()
    )
    assert np.allclose(
        frame.normal.reshape(-1, 3)[rays], combined_mesh.face_normals[faces], atol=1e-3
    )
    projected = np.column_stack([points, np.ones(len(points))]) @ camera.projection(SIZE, "z").T
    assert np.allclose(projected / projected[:, 2:], make_pixel_coordinates(SIZE)[rays], atol=1e-6)


@pytest.mark.rendering
def test_labels_skip_cutouts_and_keep_half_transparent_surfaces():
    opacity_texture = pt.Texture(np.array([[0.0, 1], [1, 0]]), filter="nearest")
    cutout, wall = (
        make_quad(pt.Principled(opacity=opacity_texture), transform=make_transform(z=1)),
        make_quad(None),
    )
    frame = render_front_view(cutout, wall, size=(2, 2))
    assert frame.object_id.tolist() == [[wall.id, cutout.id], [cutout.id, wall.id]]
    assert np.allclose(frame.depth, [[5, 4], [4, 5]])
    cutout.material = pt.Principled(opacity=0.5)
    frame = render_front_view(cutout, wall, size=(8, 8))
    assert (frame.object_id == cutout.id).all() and np.allclose(frame.depth, 4)


@pytest.mark.parametrize(
    "message, arguments",
    [
        ("K must be a 3x3", (np.eye(4), POSE, SIZE)),
        ("K must be", (K.T, POSE, SIZE)),
        ("fx and fy above 0", (K * [[1], [-1], [1]], POSE, SIZE)),
        ("world_to_camera must be a 4x4", (K, np.eye(3), SIZE)),
        ("world_to_camera must end", (K, POSE.T, SIZE)),
        ("world_to_camera must be a rigid", (K, make_transform(scale=2), SIZE)),
        ("world_to_camera contains a reflection", (K, make_transform(scale=(1, 1, -1)), SIZE)),
        ("size's height", (K, POSE, (4, 0))),
    ],
)
def test_from_opencv_invalid_argument_raises(message, arguments):
    with pytest.raises(ValueError, match=message):
        pt.Camera.from_opencv(*arguments)


def test_intrinsics_reject_other_aspect_ratio_and_allow_rounding():
    with pytest.raises(ValueError, match="size must have the aspect ratio.*48x32"):
        render_labels(make_quad(None), camera=CAMERAS["calibrated"], size=(32, 32))
    half = pt.Camera.from_opencv(K, POSE, (1242, 375)).intrinsics((621, 188))
    assert np.allclose(half @ np.linalg.solve(K, (1241.5, 374.5, 1)), (620.5, 187.5, 1))


def compute_target_offsets(cameras):
    return np.array([np.subtract(camera.position, camera.target) for camera in cameras])


@pytest.mark.parametrize("up, front", [("y", (0, 0, 1)), ("z", (0, -1, 0))])
def test_orbit_cameras_start_in_front_and_circle_up_axis(up, front):
    axis, scene = np.eye(3)["xyz".index(up)], pt.Scene(up=up)
    cameras = pt.orbit_cameras(scene, 4, elevation=30, target=(1, 2, 3), distance=2)
    horizontal = np.array([front, (1, 0, 0), np.negative(front), (-1, 0, 0)])
    assert np.allclose(compute_target_offsets(cameras), 3**0.5 * horizontal + axis)
    for camera in cameras + pt.orbit_cameras(scene, 2, elevation=90, target=axis, distance=1):
        right, down, _ = camera.world_to_camera()[:3, :3] @ axis
        assert abs(right) < 1e-12 and down < 1e-12


@pytest.mark.parametrize("seed, tolerance", [(None, 0.005), (3, 0.06)])
def test_hemisphere_cameras_are_uniform_in_area(seed, tolerance):
    scene = pt.Scene(make_quad(None), up="z")
    directions = compute_target_offsets(pt.hemisphere_cameras(scene, 400, distance=1, seed=seed))
    assert np.allclose(
        np.sort(directions[:, 2]), np.linspace(0, 1, 400), atol=tolerance
    )  # Archimedes
    assert np.abs(directions[:, :2].mean(axis=0)).max() < tolerance
    band = compute_target_offsets(
        pt.hemisphere_cameras(scene, 50, distance=1, elevation=(-30, 30), seed=seed)
    )
    assert 0.45 < np.abs(band[:, 2]).max() <= 0.5


@pytest.mark.rendering
def test_camera_rigs_frame_all_shapes():
    scene = pt.Scene(
        pt.Mesh(make_square(), transform=make_transform(100, 2, 0)),
        pt.Spheres([(103, 0, 0)], 1.5),
        pt.Instances(make_quad(None), [make_transform(97, 0, 1), make_transform(scale=0)]),
        environment=pt.Environment(1),
    )
    cameras = pt.hemisphere_cameras(scene, 4, aspect=0.5) + pt.orbit_cameras(scene, 4, aspect=0.5)
    frames = pt.Renderer(scene, (32, 64), max_bounces=0).views(cameras, 1)
    columns = np.flatnonzero(np.any([frame.object_id >= 0 for frame in frames], axis=(0, 1)))
    assert 1 <= columns.min() <= 4 and 27 <= columns.max() <= 30
    with pytest.raises(ValueError, match="target and distance"):
        pt.orbit_cameras(pt.Scene(pt.Plane()), 3)
    with pytest.raises(ValueError, match="count"):
        pt.orbit_cameras(scene, 0)
    with pytest.raises(ValueError, match="elevation"):
        pt.hemisphere_cameras(scene, 3, elevation=20)
