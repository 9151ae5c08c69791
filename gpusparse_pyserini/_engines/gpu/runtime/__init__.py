"""The GPU as a device: its streams and memory, calls to NVIDIA's driver, and compiling and launching kernels."""
