"""The interactive viewer. Only `toolkits` uses Taichi's windows; the rest runs without one."""
