"""Built-in scenes. Each function returns a new `Scene`.

Checkpoints and data sets store a scene's digest, so these scenes must stay bit-identical, including
the names of their shapes.
"""

from collections.abc import Callable

from taichi_pt.scene.scene import Scene
from taichi_pt.scenes._box import bunny, cornell
from taichi_pt.scenes._charts import materials, spheres
from taichi_pt.scenes._doorway import doorway
from taichi_pt.scenes._glass import glass
from taichi_pt.scenes._hall import hall
from taichi_pt.scenes._outdoor import outdoor
from taichi_pt.scenes._sword import sword

BY_NAME: dict[str, Callable[[], Scene]] = {
    "cornell": cornell,
    "bunny": bunny,
    "sword": sword,
    "hall": hall,
    "doorway": doorway,
    "materials": materials,
    "glass": glass,
    "outdoor": outdoor,
    "spheres": spheres,
}

__all__ = [
    "BY_NAME",
    "bunny",
    "cornell",
    "doorway",
    "glass",
    "hall",
    "materials",
    "outdoor",
    "spheres",
    "sword",
]
