"""Stop early if `taichi_pt/` and `kernels/` come from different copies of the project."""

from importlib.util import find_spec
from pathlib import Path


def _check_package_layout() -> None:
    package = Path(__file__).resolve().parent
    kernels = find_spec("taichi_pt.kernels")
    # Installed, `kernels/` lies inside the package; in an editable checkout, beside it.
    expected_directories = (package / "kernels", package.parent / "kernels")
    if not (
        kernels and kernels.origin and Path(kernels.origin).resolve().parent in expected_directories
    ):
        raise ImportError(
            f"taichi_pt was found in the checkout {package.parent}, but another copy is "
            "installed. Run `pip install -e .` in the checkout, or start Python elsewhere."
        )


_check_package_layout()
