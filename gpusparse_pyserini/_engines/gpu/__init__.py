"""The GPU engine, which docs/gpu-engine.md explains. Its glossary defines the words that the code uses.

Each folder imports only from those before it: `runtime`, `kernels`, `load`, `search`. Host code names a kernel, and
imports only `kernels.formats`, so that Triton is needed only to compile.
"""
