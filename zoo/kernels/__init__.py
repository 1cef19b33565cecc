"""Standard operations, rearranged where a device's own kernel is slow. They give the same values."""
