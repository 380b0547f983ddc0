"""The sweep as a CUDA kernel, for NVIDIA GPUs and for an emulator of one on the CPU."""
