"""The GPU engine. docs/gpu-engine.md explains it, and defines tile, slot, segment, piece, code, group and attempt.

`layout`, `memory`, `packing`, `request` and `sizes` run on the host, and import neither torch nor Triton.
"""
