"""The Triton kernels, and the formats of what they read."""
