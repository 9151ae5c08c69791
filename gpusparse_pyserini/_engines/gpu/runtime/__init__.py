"""Starting Triton, compiling and launching kernels, and the calls to NVIDIA's driver."""
