"""A mass-spring cloth falls on a sphere. A Taichi kernel writes the mesh's vertex field directly.

python examples/cloth.py            # in a window
python examples/cloth.py cloth.gif  # to a file
"""

import argparse
from collections.abc import Iterator

import numpy as np
import taichi as ti

import taichi_pt as pt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "output", nargs="?", help="a .gif, an .mp4 or a .png; if omitted, a window opens"
)
parser.add_argument("--frames", type=int, default=48)
parser.add_argument("--size", type=int, nargs=2, default=(640, 480))
parser.add_argument("--samples", type=int, default=16)
arguments = parser.parse_args()

RESOLUTION, SPHERE_RADIUS, SUBSTEP_COUNT = 48, 0.4, 100
SPACING, TIME_STEP = 1.6 / (RESOLUTION - 1), 1 / 48 / SUBSTEP_COUNT

i, j = np.divmod(np.arange(RESOLUTION * RESOLUTION), RESOLUTION)
points = np.column_stack(
    [i * SPACING - 0.75, np.full(RESOLUTION * RESOLUTION, 1.2), j * SPACING - 0.8]
)
cell_origins = np.flatnonzero((i < RESOLUTION - 1) & (j < RESOLUTION - 1))[:, None]
faces = np.vstack(
    [cell_origins + (0, 1, RESOLUTION), cell_origins + (RESOLUTION, 1, RESOLUTION + 1)]
)
colors = np.where((i // 6 + j // 6)[:, None] % 2, (0.7, 0.08, 0.05), (0.8, 0.75, 0.65))

cloth = pt.Mesh((points, faces), colors=colors, smooth=True)
scene = pt.Scene(
    cloth,
    pt.Spheres((0, SPHERE_RADIUS, 0), SPHERE_RADIUS, pt.Metal("gold", roughness=0.3)),
    pt.Plane(material=pt.Diffuse(0.5)),
    camera=pt.Camera((1.8, 1.7, 2.4), (0, 0.55, 0), fov=35),
)
position = cloth.fields.vertices
velocity = ti.Vector.field(3, ti.f32, RESOLUTION * RESOLUTION)


@ti.kernel
def simulate_substep():
    for vertex in position:  # Springs connect each vertex to its eight neighbors.
        force = ti.Vector([0.0, -9.8, 0.0])
        for di, dj in ti.ndrange((-1, 2), (-1, 2)):
            if (
                (di != 0 or dj != 0)
                and 0 <= vertex // RESOLUTION + di < RESOLUTION
                and 0 <= vertex % RESOLUTION + dj < RESOLUTION
            ):
                neighbor = vertex + di * RESOLUTION + dj
                offset = position[neighbor] - position[vertex]
                extension = offset.norm() - SPACING * ti.sqrt(float(di * di + dj * dj))
                force += 1e5 * extension * offset.normalized(1e-9)
        velocity[vertex] = (velocity[vertex] + TIME_STEP * force) * (1 - 2 * TIME_STEP)
    for vertex in position:
        new_position = position[vertex] + TIME_STEP * velocity[vertex]
        from_center = new_position - ti.Vector([0, SPHERE_RADIUS, 0])
        if from_center.norm() < SPHERE_RADIUS + 0.01:
            new_position += (SPHERE_RADIUS + 0.01 - from_center.norm()) * from_center.normalized()
        new_position.y = ti.max(new_position.y, 0.005)
        in_contact = from_center.norm() < SPHERE_RADIUS + 0.01 or new_position.y == 0.005
        velocity[vertex] = (
            (new_position - position[vertex]) / TIME_STEP * ti.select(in_contact, 0.98, 1.0)
        )
        position[vertex] = new_position


def advance_simulation() -> None:
    for _ in range(SUBSTEP_COUNT):
        simulate_substep()
    cloth.update()


def render_frames() -> Iterator[pt.Frame]:
    renderer = pt.Renderer(scene, arguments.size)
    for _ in range(arguments.frames):
        advance_simulation()
        yield renderer.render(arguments.samples)


if arguments.output:
    pt.save_animation(render_frames(), arguments.output, total=arguments.frames)
else:
    pt.view(scene, size=arguments.size, on_frame=advance_simulation)
