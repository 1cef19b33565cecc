"""The one training loop, and what it stores. Nothing here names a paper."""
