"""One batched call from logits or series. Each is a thin function over a lattice."""
