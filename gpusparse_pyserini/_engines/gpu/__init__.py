"""The GPU engine, which docs/gpu-engine.md explains. Its glossary defines the words that the code uses.

Each folder imports only from those before it: `runtime`, `kernels`, `load`, `search`. `load.layout`, `load.memory` and
`runtime.toolchain` import neither torch nor Triton, so that they can work while those start.
"""
