"""Meshes, point clouds and height grids."""
