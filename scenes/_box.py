"""The Cornell box, with its two blocks or with the Stanford bunny."""

from typing import Any

import numpy as np

from taichi_pt.scene.camera import Camera
from taichi_pt.scene.materials import Diffuse, Emissive, Metal
from taichi_pt.scene.scene import Scene
from taichi_pt.scene.shapes.mesh import Mesh
from taichi_pt.scenes._mesh_builders import make_box, make_quad, merge_meshes, transform_mesh

BUNNY_URL = (
    "https://raw.githubusercontent.com/alecjacobson/common-3d-test-models/"
    "8a4f8642acaf43f9cd7b67858a1502e1055ef202/data/stanford-bunny.obj"
)
BUNNY_SHA256 = "1eb35d1e21ce99e5ce911353b6be278990713448dd9e8f5c9387f9de39b32205"
_WHITE = Diffuse((0.73, 0.71, 0.68))


def _build_empty_box() -> Scene:
    x, y, z = 2 * np.eye(3)
    corner = np.array([-1, 0, -1])
    white_walls = merge_meshes(
        make_quad(corner, z, x), make_quad(corner + y, x, z), make_quad(corner, x, y)
    )
    light_quad = make_quad((-0.25, 1.99, -0.2), (0.5, 0, 0), (0, 0, 0.4))
    return Scene(
        Mesh(white_walls, _WHITE, smooth=False, name="walls"),
        Mesh(make_quad(corner, y, z), Diffuse((0.63, 0.065, 0.05)), smooth=False, name="red wall"),
        Mesh(
            make_quad(corner + x, z, y),
            Diffuse((0.14, 0.45, 0.091)),
            smooth=False,
            name="green wall",
        ),
        Mesh(light_quad, Emissive((1, 0.86, 0.68), 24, two_sided=False), smooth=False, name="lamp"),
        camera=Camera((0, 1, 3.8), (0, 1, 0), fov=39),
    )


def cornell() -> Scene:
    """The Cornell box: 36 triangles and one small area light."""
    scene = _build_empty_box()
    tall_block = make_box((-0.33, 0.6, -0.3), (0.6, 1.2, 0.6), 18)
    short_block = make_box((0.35, 0.3, 0.36), [0.6] * 3, -17)
    scene.add(Mesh(tall_block, _WHITE, smooth=False, name="tall block"))
    scene.add(Mesh(short_block, _WHITE, smooth=False, name="short block"))
    return scene


def bunny(mesh: Any = None) -> Scene:
    """The Stanford bunny in rough silver, in the Cornell box.

    The model is from the Stanford 3D Scanning Repository, whose terms do not allow it in this
    package, so it is downloaded once and cached. To avoid the download, pass anything that `Mesh`
    accepts as `mesh`.
    """
    silver = Metal("silver", roughness=0.45)
    model = Mesh(_download_bunny() if mesh is None else mesh, silver, smooth=True, name="bunny")
    points = model.vertices[model.faces.ravel()]
    lower, upper = points.min(axis=0), points.max(axis=0)
    base_center = np.array([(lower[0] + upper[0]) / 2, lower[1], (lower[2] + upper[2]) / 2])
    centered = model.vertices - base_center, model.faces
    model.vertices = transform_mesh(
        centered, (0.03, 0, 0), 1.35 / (upper - lower).max(), yaw_degrees=12
    )[0]
    scene = _build_empty_box()
    scene.add(model)
    return scene


def _download_bunny() -> str:
    import pooch

    cache_directory = pooch.os_cache("taichi_pt")
    try:
        return str(
            pooch.retrieve(
                BUNNY_URL, f"sha256:{BUNNY_SHA256}", "stanford-bunny.obj", cache_directory
            )
        )
    except (OSError, ValueError) as error:
        raise OSError(
            f"Cannot download the Stanford bunny ({type(error).__name__}). Fetch {BUNNY_URL} "
            "some other way, and pass the file: scenes.bunny(mesh='stanford-bunny.obj'), or "
            "--bunny stanford-bunny.obj on the command line."
        ) from error
