"""The native engine: the card's model as one Halide kernel, compiled when the package is built."""
