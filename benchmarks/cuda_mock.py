"""A CUDA driver that executes nothing, so that kernels compile on a machine with no GPU.

It needs Linux and a C compiler.
"""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

from taichi_pt import device

# Device memory is host memory. Attribute numbers are those of `CUdevice_attribute` in cuda.h.
_DEFINITIONS = {
    "cuDriverGetVersion": "(int *out) { *out = 12000; }",
    "cuDeviceGetCount": "(int *out) { *out = 1; }",
    "cuDeviceGetName": '(char *out) { strcpy(out, "Mock"); }',
    "cuDeviceGetAttribute": """(int *out, int attribute) {
        switch (attribute) {
            case 1: case 2: *out = 1024; break;  /* threads in a block */
            case 16: case 106: *out = 16; break;  /* multiprocessors, and blocks on each */
            case 75: *out = 8; break;  /* compute capability */
            case 115: *out = 1; break;  /* memory pools are supported */
            default: *out = 0;
        }
    }""",
    "cuMemGetInfo_v2": "(size_t *unused, size_t *total) { *unused = *total = 1L << 33; }",
    "cuMemAlloc_v2": "(void **out, size_t size) { *out = calloc(1, size + 8); }",
    "cuMemAllocAsync": "(void **out, size_t size) { cuMemAlloc_v2(out, size); }",
    "cuMemAllocManaged": "(void **out, size_t size) { cuMemAlloc_v2(out, size); }",
    "cuMemcpyDtoH_v2": "(void *out, void *in, size_t size) { memmove(out, in, size); }",
    "cuModuleLoadDataEx": "(void **out) { *out = malloc(1); }",
    "cuModuleGetFunction": "(void **out) { *out = malloc(1); }",
}


def load_mock_driver() -> None:
    """Load the mock, so that later requests for `libcuda.so` find it. Call before Taichi starts."""
    extension = Path(device.import_taichi()._lib.core.__file__).read_bytes()
    names = {name.decode() for name in re.findall(rb"(?<=\0)cu[A-Z]\w+(?=\0)", extension)}
    definitions = _DEFINITIONS | dict.fromkeys(sorted(names - _DEFINITIONS.keys()), "() {}")
    source = "#include <stdlib.h>\n#include <string.h>\n" + "".join(
        f"int {name}{body[:-1]} return 0; }}\n" for name, body in definitions.items()
    )
    with tempfile.TemporaryDirectory() as directory:
        library = str(Path(directory, "libcuda.so"))
        command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so", "-o", library, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        ctypes.CDLL(library)
