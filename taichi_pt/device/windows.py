"""Fast paths into Taichi's windows, through their private attributes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def get_gui_pixels(gui: Any) -> NDArray[np.int32]:
    """Return the pixels of a `ti.GUI` with `fast_gui`, whose `set_image` takes only fields."""
    return np.asarray(gui.img).view(np.int32)


def update_gui(gui: Any) -> None:
    """Do what `gui.show()` does, without clearing the float canvas that `fast_gui` never uses."""
    gui.core.update()


def set_ggui_image(canvas: Any, pixels: NDArray[np.int32]) -> None:
    """Do what `canvas.set_image` does for `pixels`, already packed as (width, height) RGBA."""
    from taichi.ui.utils import get_field_info

    canvas.canvas.set_image(get_field_info(pixels.view(np.uint32)))
