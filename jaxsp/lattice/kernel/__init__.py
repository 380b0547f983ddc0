"""The CPU kernel: the sweep in C++, compiled for each machine on first use."""
