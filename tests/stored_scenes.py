"""The scenes of the fixtures in `data/`, which version 0.4.0 (commit 499d968) wrote.

Run as a script with that version installed, it writes them again. Values are exact in binary, so
that digests are the same on every platform.
"""

import gzip
import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import taichi_pt as pt

FRAME_LAYERS = ("emission", "direct", "indirect", "alpha", "albedo")
DATASET_OPTIONS = {"size": (8, 6), "samples": 8, "max_bounces": 4, "seed": 2}
_CORNERS = np.array([(-1.0, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
_FACES = [(0, 1, 2), (0, 2, 3)]


def make_translation(x, y, z):
    matrix = np.eye(4)
    matrix[:3, 3] = x, y, z
    return matrix


def make_scene_with_every_type():
    image = pt.Texture(np.arange(64, dtype=np.uint8).reshape(4, 4, 4) * 4, wrap=("clamp", "mirror"))
    normal_map = pt.Texture(np.full((2, 2, 3), (128, 140, 250), np.uint8), strength=0.5, uv_set=1)
    materials = [
        None,
        pt.Diffuse(pt.Texture("checker"), 0.25, normal=normal_map),
        pt.Metal(eta=(0.25, 0.5, 1), k=3, roughness=0.25, multiscatter=False),
        pt.Glass(1.25, 0.125, (0.5, 0.75, 1), 2),
        pt.Phong(0.5, 0.25, 20),
        pt.Principled(image, 0.5, pt.Texture(image, channel="g"), clearcoat=1, alpha_cutoff=0.25),
        pt.Emissive(pt.Texture("noise", scale=3), 4, two_sided=False),
    ]
    uv = np.stack([(_CORNERS[:, :2] + 1) / 2] * 2)
    meshes = [
        pt.Mesh((_CORNERS, _FACES), material, uv=uv, transform=make_translation(2 * k - 6, 0, -k))
        for k, material in enumerate(materials)
    ]
    meshes[0].colors, meshes[0].name = np.eye(2, 3), "first"
    meshes[1].smooth, meshes[2].cull = True, "back"
    transforms = [make_translation(0, 2, 0), make_translation(8, 2, 0)]
    scene = pt.Scene(
        *meshes,
        pt.Instances(meshes[4], transforms, colors=np.eye(2, 3) / 2),
        pt.Spheres([(0, 0, 2), (2, 0, 2)], [0.5, 0.25], colors=np.eye(2, 3)),
        pt.Plane((0, -1, 0), (0, 1, 0), pt.ShadowCatcher(0.5, fade=0.25)),
        pt.PointLight((1, 1, 2), enabled=False),
        pt.SpotLight((0, 3, 1), (0, -1, 0), intensity=9, inner_angle=20),
        pt.SunLight((0, -4, -3), (1, 0.5, 0.25), 2, angle=4),
        camera=pt.Camera((0, 1, 12), (0, 0, 0), up=(0, 1, 0), aperture=0.125, focus=10),
        environment=pt.Environment(np.arange(96).reshape(4, 8, 3) / 128, 2, 30, visible=False),
        exposure=1.5,
        studio=False,
    )
    calibration = [[8, 0, 3.5], [0, 8, 2.5], [0, 0, 1]]
    scene.cameras = [
        pt.Camera.orthographic((1, 2, 3), (0, 0, 0), 4),
        pt.Camera.from_opencv(calibration, make_translation(0, 0, 4), (8, 6)),
    ]
    return scene


def make_catcher_scene():
    """It has no camera, so it is framed automatically."""
    spheres = pt.Spheres([(0, 1, 0), (1.5, 0.5, 0.5)], [1, 0.5], pt.Diffuse((0.75, 0.5, 0.25)))
    floor = pt.Plane(material=pt.ShadowCatcher())
    return pt.Scene(spheres, floor, pt.SunLight((0, -4, -3), irradiance=3), transparent=True)


def make_dataset_cameras():
    return [pt.Camera((x, 2, 6), (0, 1, 0)) for x in (-2, 0, 2)]


def save_plain_scene(path, data):
    arrays = {key: value for key, value in data["table"].items() if isinstance(value, np.ndarray)}
    table = {key: value for key, value in data["table"].items() if key not in arrays}
    np.savez_compressed(path, json=json.dumps(data | {"table": table}), **arrays)


def load_plain_scene(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    data = json.loads(arrays.pop("json").item())
    return data | {"table": data["table"] | arrays}


def write_fixtures(directory):
    from taichi_pt.scene.serialization import compute_scene_digest

    scene = make_scene_with_every_type()
    save_plain_scene(directory / "plain-scene-1.npz", pt.to_plain(scene))
    (directory / "plain-scene-1.sha256").write_text(compute_scene_digest(scene) + "\n")

    renderer = pt.Renderer(make_catcher_scene(), (16, 12), seed=7)
    frame = renderer.render(2**15 + 64)  # enough for the guide to finish training
    checkpoint = renderer.save_checkpoint(directory / "catcher-1.ckpt")
    checkpoint.with_suffix(".ckpt.gz").write_bytes(gzip.compress(checkpoint.read_bytes(), mtime=0))
    checkpoint.unlink()
    layers = {name: getattr(frame, name) for name in (*FRAME_LAYERS, "depth")}
    np.savez_compressed(directory / "catcher-1-frame.npz", noise=frame.noise, **layers)

    def interrupt(*_):
        raise KeyboardInterrupt

    dataset = directory / "dataset-1"
    shutil.rmtree(dataset, ignore_errors=True)
    with suppress(KeyboardInterrupt):
        pt.write_dataset(
            dataset, scene, make_dataset_cameras(), progress=interrupt, **DATASET_OPTIONS
        )
    for path in dataset.glob("*/0000[12].*"):  # which the writer threads may have finished
        path.unlink()


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
