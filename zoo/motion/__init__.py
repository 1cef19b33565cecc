"""Skeletons, motion features and BVH."""
