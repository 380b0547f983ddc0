"""All the C++ and CUDA sources, and the code that builds, caches and loads them."""
