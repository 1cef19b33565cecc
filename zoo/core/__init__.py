"""The catalogue and the spec language. Nothing here knows a paper."""
