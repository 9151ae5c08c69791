"""The GPU as a device, through NVIDIA's driver: its memory and streams, and compiling and launching kernels."""
