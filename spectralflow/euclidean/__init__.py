"""Kernel flows between point clouds in any dimension."""
