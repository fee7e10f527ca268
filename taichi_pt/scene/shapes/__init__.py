"""Shapes, and the host and device arrays behind them."""
