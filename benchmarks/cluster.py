"""The speed-up from a second Dask worker."""

from statistics import median

from taichi_pt import cluster
from taichi_pt.benchmarks.cases import MAX_BOUNCES, BenchmarkCase
from taichi_pt.benchmarks.timing import time_call
from taichi_pt.benchmarks.views import create_arc_cameras
from taichi_pt.util.optional_imports import import_optional


def measure_two_worker_speedup(
    case: BenchmarkCase, view_count: int = 32, repeat_count: int = 3
) -> float:
    """Return the speed-up on `view_count` views, with one CPU core per worker.

    The time includes sending the scene, building its BVH and fetching the frames, but not
    compiling.
    """
    return _time_views(case, 1, view_count, repeat_count) / _time_views(
        case, 2, view_count, repeat_count
    )


def _time_views(
    case: BenchmarkCase, worker_count: int, view_count: int, repeat_count: int
) -> float:
    distributed = import_optional("distributed", "This benchmark", "cluster")
    scene = case.build_scene()
    with (
        distributed.LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            dashboard_address=None,
            env={"TAICHI_PT_BACKEND": "cpu"},
        ) as local_cluster,
        distributed.Client(local_cluster) as client,
    ):

        def render_views(count: int) -> None:
            for _ in cluster.views(
                client,
                scene,
                create_arc_cameras(scene, count),
                samples=case.samples,
                size=case.size,
                max_bounces=MAX_BOUNCES,
                filter="box",
            ):
                pass

        render_views(2 * worker_count)
        return median(time_call(lambda: render_views(view_count))[0] for _ in range(repeat_count))
