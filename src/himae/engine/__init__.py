"""The native engine: the card's encoder as one Halide kernel, compiled when the package is built."""
