"""The GPU engine. docs/gpu-engine.md explains it, and defines tile, slot, segment, piece, vector and attempt.

`layout`, `memory`, `packing` and `plan` run on the host, and import neither torch nor Triton.
"""
