"""The GPU engine; docs/architecture.md explains it. `layout`, `packing` and `plan` need no torch."""
