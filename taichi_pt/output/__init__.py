"""Sequences of frames as data sets, videos and notebook output."""
