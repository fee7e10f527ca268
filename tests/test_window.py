"""Tests real windows of both toolkits on a private Xvfb server, driven by xdotool."""

import os
import shlex
import shutil
import subprocess
import sys
import time

import imageio.v3 as iio
import numpy as np
import pytest
from helpers import run_python
from PIL import ImageGrab

import taichi_pt as pt

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
WIDTH, HEIGHT = 96, 72


@pytest.fixture(name="display", scope="module")
def start_x_server():
    command = shlex.split("Xvfb -displayfd 1 -screen 0 400x300x24 -nolisten tcp -noreset")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


class WindowDriver:
    def __init__(self, display, process):
        self.display, self.process = display, process
        self.window = self.wait_until(
            lambda: self.run_xdotool("search", "--onlyvisible", "--name", "taichi_pt")
        )
        self.run_xdotool("windowmove", self.window, 0, 0, "windowfocus", "--sync", self.window)
        self.size = WIDTH, HEIGHT

    def run_xdotool(self, *arguments):
        command = ["xdotool", *map(str, arguments)]
        environment = os.environ | {"DISPLAY": self.display}
        result = subprocess.run(
            command, env=environment, capture_output=True, check=False, timeout=60
        )
        return result.stdout.decode().strip()

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while (result := condition()) is None or (isinstance(result, str) and not result):
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        return result

    def capture_pixels(self, border=0):
        box = border, border, self.size[0] + border, self.size[1] + border
        return np.asarray(ImageGrab.grab(box, xdisplay=self.display)).astype(int)


def compute_block_difference(a, b):
    """Return the mean difference in 8-bit levels over 4x4 blocks, which average out the noise."""
    return np.abs(
        (a - b.astype(int)).reshape(-1, 4, a.shape[1] // 4, 4, 3).mean(axis=(1, 3))
    ).mean()


@pytest.mark.parametrize("toolkit", ["ggui", "gui"])
def test_window_converges_follows_input_and_saves_screenshot(toolkit, display, tmp_path):
    if toolkit == "ggui" and "vulkan" not in pt.backends():
        pytest.skip("GGUI needs Vulkan")
    border = int(toolkit == "gui")
    arguments = f"view cornell --size {WIDTH}x{HEIGHT} --noise 0.08 --toolkit {toolkit}".split()
    with subprocess.Popen(
        [sys.executable, "-m", "taichi_pt", *arguments],
        cwd=tmp_path,
        env=os.environ | {"DISPLAY": display},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            driver, scene = WindowDriver(display, process), pt.scenes.cornell()

            def wait_until_converged():
                """Return the window's pixels once they are static and match a render of `scene`."""
                expected = pt.render(scene, size=driver.size, samples=64).to_srgb()

                def get_converged_image():
                    previous = driver.capture_pixels(border)
                    time.sleep(0.7)
                    current = driver.capture_pixels(border)
                    return (
                        current
                        if (current == previous).all()
                        and compute_block_difference(current, expected) < 2
                        else None
                    )

                return driver.wait_until(get_converged_image)

            def read_printed_camera():
                driver.run_xdotool("key", "c")
                line = driver.process.stdout.readline()
                assert line.startswith("scene.camera = pt.Camera(")
                return eval(line.partition("=")[2])

            driver.run_xdotool("mousemove", 60, 30, "key", "i")
            first_image = wait_until_converged()
            driver.run_xdotool("key", "p")
            assert process.stdout.readline() == "Saved screenshot-001.png\n"
            assert (iio.imread(tmp_path / "screenshot-001.png") == first_image).all()

            # GGUI reports only the current cursor position, so wait until the press is handled.
            driver.run_xdotool("mousedown", 1)
            assert read_printed_camera() == scene.camera
            driver.run_xdotool("mousemove", 50, 30, "mouseup", 1)
            scene.camera = read_printed_camera()
            x, y, z = scene.camera.position
            assert np.degrees(np.arctan2(x, z)) == pytest.approx(25, abs=0.1) and y == 1
            assert compute_block_difference(wait_until_converged(), first_image) > 10

            if toolkit == "gui":
                driver.run_xdotool("click", 4)
                assert read_printed_camera().position[2] == pytest.approx(z / 1.15, abs=1e-4)
            else:
                driver.size = 64, 80
                driver.run_xdotool("windowsize", driver.window, *driver.size)
                wait_until_converged()
            driver.run_xdotool("key", "Escape")
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_auto_toolkit_selects_ggui_unless_vulkan_is_software(display, tmp_path):
    if "vulkan" not in pt.backends():
        pytest.skip("GGUI needs Vulkan")
    code = """
from dataclasses import replace
from taichi_pt import device
from taichi_pt.device import adapters
from taichi_pt.viewer.toolkits import open_window
device.init()
adapter = adapters.list_adapters("vulkan")[0]
for software in True, False:
    adapters.list_adapters = lambda _: [replace(adapter, software=software)]
    window = open_window("auto", (32, 24))
    window.close()
    print(type(window).__name__, end=" ")
"""
    assert "GuiWindow GguiWindow" in run_python(code, tmp_path, DISPLAY=display)


def test_view_without_vulkan_opens_gui_window_repeatedly(display, tmp_path):
    code = """
import taichi_pt as pt
for _ in range(2):
    print(pt.view(pt.scenes.cornell(), size=(32, 24), on_frame=lambda: False).fov)
try:
    pt.view(pt.scenes.cornell(), toolkit="ggui")
except pt.DeviceError as error:
    print(error)
"""
    text = run_python(code, tmp_path, DISPLAY=display, VK_ICD_FILENAMES=str(tmp_path / "none.json"))
    assert text.count("39.0") == 2 and "GGUI needs a Vulkan driver" in text
