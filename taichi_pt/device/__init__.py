"""The only package that starts Taichi or uses its private API."""

from taichi_pt.device.buffers import (
    Buffer,
    allocate_zeros,
    copy_elements,
    download_array,
    get_dummy_buffer,
    get_field_offset,
    get_item_size,
    place_fields,
    upload_array,
    write_array,
)
from taichi_pt.device.importing import import_taichi
from taichi_pt.device.launching import kernel_scope, run_once, split_launch_range
from taichi_pt.device.runtime import (
    backends,
    get_adapter,
    init,
    init_with_threads,
    synchronize_device,
)
from taichi_pt.device.taichi_patches import get_runtime_token, register_restart_hook
from taichi_pt.device.windows import get_gui_pixels, set_ggui_image, update_gui

__all__ = [
    "Buffer",
    "allocate_zeros",
    "backends",
    "copy_elements",
    "download_array",
    "get_adapter",
    "get_dummy_buffer",
    "get_field_offset",
    "get_gui_pixels",
    "get_item_size",
    "get_runtime_token",
    "import_taichi",
    "init",
    "init_with_threads",
    "kernel_scope",
    "place_fields",
    "register_restart_hook",
    "run_once",
    "set_ggui_image",
    "split_launch_range",
    "synchronize_device",
    "update_gui",
    "upload_array",
    "write_array",
]
