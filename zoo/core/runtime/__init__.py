"""Devices, precision, randomness, files and progress. Nothing here knows a spec."""
