"""Emitters, the light tree, analytic lights and the environment on the device."""
