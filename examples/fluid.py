"""A dam-break simulation, lit mainly by its emissive particles.

The solver is MLS-MPM (Hu et al. 2018), with pressure as the only stress.

python examples/fluid.py            # in a window
python examples/fluid.py fluid.gif  # to a file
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
parser.add_argument("--frames", type=int, default=72)
parser.add_argument("--size", type=int, nargs=2, default=(640, 480))
parser.add_argument("--samples", type=int, default=32)
arguments = parser.parse_args()

PARTICLE_COUNT, EMISSIVE_COUNT, GRID_SIZE, BOUNDARY_CELLS = 6000, 150, 24, 3
SUBSTEP_COUNT, TIME_STEP, STIFFNESS = 8, 2e-3, 50

pt.init()
position = ti.Vector.field(3, ti.f32, PARTICLE_COUNT)
velocity = ti.Vector.field(3, ti.f32, PARTICLE_COUNT)
velocity_gradient = ti.Matrix.field(3, 3, ti.f32, PARTICLE_COUNT)
volume_ratio = ti.field(ti.f32, PARTICLE_COUNT)
grid = ti.Vector.field(4, ti.f32, (GRID_SIZE,) * 3)  # momentum and mass
emissive_centers = ti.Vector.field(3, ti.f32, EMISSIVE_COUNT)
diffuse_centers = ti.Vector.field(3, ti.f32, PARTICLE_COUNT - EMISSIVE_COUNT)
position.from_numpy(
    np.random.default_rng(0).uniform(0.13, (0.42, 0.65, 0.55), (PARTICLE_COUNT, 3)).astype("f4")
)
volume_ratio.fill(1)


@ti.func
def get_stencil_node(p: int, k: int):
    """Return the index, offset in cells, and weight of node `k` of particle `p`'s 3x3x3 stencil."""
    node = int(position[p] * GRID_SIZE - 0.5) + ti.Vector([k // 9, k // 3 % 3, k % 3])
    offset = node - position[p] * GRID_SIZE
    weights = ti.select(abs(offset) < 0.5, 0.75 - offset**2, 0.5 * (1.5 - abs(offset)) ** 2)
    return node, offset, weights.x * weights.y * weights.z


@ti.kernel
def simulate_substep():
    for node in ti.grouped(grid):
        grid[node] = 0
    for p in position:
        pressure = 4 * TIME_STEP * STIFFNESS * GRID_SIZE**2 * ti.max(1 - volume_ratio[p], 0)
        for k in range(27):
            node, offset, weight = get_stencil_node(p, k)
            momentum = velocity[p] + (pressure * offset + velocity_gradient[p] @ offset) / GRID_SIZE
            grid[node] += weight * ti.math.vec4(momentum, 1)
    for node in ti.grouped(grid):
        new_velocity = grid[node].xyz / ti.max(grid[node].w, 1e-12)
        new_velocity.y -= 9.8 * TIME_STEP
        hits_lower_wall = (node < BOUNDARY_CELLS) & (new_velocity < 0)
        hits_upper_wall = (node > GRID_SIZE - BOUNDARY_CELLS) & (new_velocity > 0)
        grid[node].xyz = ti.select(hits_lower_wall | hits_upper_wall, 0, new_velocity)
    for p in position:
        new_velocity, new_gradient = ti.Vector.zero(ti.f32, 3), ti.Matrix.zero(ti.f32, 3, 3)
        for k in range(27):
            node, offset, weight = get_stencil_node(p, k)
            new_velocity += weight * grid[node].xyz
            new_gradient += 4 * GRID_SIZE * weight * grid[node].xyz.outer_product(offset)
        velocity[p], velocity_gradient[p] = new_velocity, new_gradient
        volume_ratio[p] = ti.min(volume_ratio[p] * (1 + TIME_STEP * new_gradient.trace()), 1)
        position[p] = ti.math.clamp(
            position[p] + TIME_STEP * new_velocity, 2 / GRID_SIZE, 1 - 2 / GRID_SIZE
        )
        if p < EMISSIVE_COUNT:
            emissive_centers[p] = position[p]
        else:
            diffuse_centers[p - EMISSIVE_COUNT] = position[p]


simulate_substep()
diffuse_particles = pt.Spheres(diffuse_centers, 0.011, pt.Diffuse((0.15, 0.4, 0.8)))
emissive_particles = pt.Spheres(emissive_centers, 0.008, pt.Emissive((1, 0.35, 0.06), 30))
scene = pt.Scene(
    diffuse_particles,
    emissive_particles,
    pt.Plane((0, 0.07, 0), material=pt.Diffuse(0.5)),
    environment=pt.Environment((0.1, 0.13, 0.2)),
    camera=pt.Camera((1.3, 0.9, 1.9), (0.5, 0.28, 0.5), fov=35),
)


def advance_simulation() -> None:
    for _ in range(SUBSTEP_COUNT):
        simulate_substep()
    diffuse_particles.update()
    emissive_particles.update()


def render_frames() -> Iterator[pt.Frame]:
    renderer = pt.Renderer(scene, arguments.size)
    for _ in range(arguments.frames):
        advance_simulation()
        yield renderer.render(arguments.samples)


if arguments.output:
    pt.save_animation(render_frames(), arguments.output, total=arguments.frames)
else:
    pt.view(scene, size=arguments.size, on_frame=advance_simulation)
