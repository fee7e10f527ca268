"""The benchmarks that `taichi-pt bench` runs. Performance targets belong here, never in tests."""
