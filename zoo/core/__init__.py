"""The two foundations, `specs` and `runtime`, and the few modules that every component may need."""
