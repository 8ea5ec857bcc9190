"""The engine: the card's model as a Halide kernel, compiled when the package is built."""
