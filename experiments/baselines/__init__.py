"""The tools that jaxsp is compared with."""
