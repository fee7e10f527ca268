from dataclasses import replace

import pytest
from hypothesis import settings

from taichi_pt import device

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
device.import_taichi()  # suppresses the banner, before any test module imports Taichi


@pytest.fixture
def kernels():
    """Run the test inside `device.kernel_scope()`, so that it can call kernels directly."""
    with device.kernel_scope():
        yield


@pytest.fixture
def all_features_kernel(monkeypatch):
    """Enable every feature flag, so that many scenes share one compiled kernel.

    `environment_map` keeps its value, because its code reads the map unconditionally.
    """
    from taichi_pt.compiler import view

    compile_specialised_view = view.compile_view

    def compile_all_features_view(*arguments):
        compiled = compile_specialised_view(*arguments)
        features = type(compiled.features)(*[True] * len(compiled.features))
        return replace(
            compiled, features=features._replace(environment_map=compiled.features.environment_map)
        )

    monkeypatch.setattr(view, "compile_view", compile_all_features_view)


@pytest.fixture
def hardware_device():
    """Skip a long render on a software-emulated GPU, where other tests cover its kernels."""
    if device.get_adapter().software:
        pytest.skip("too slow on a GPU that is emulated in software")
