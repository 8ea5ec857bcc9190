"""The kernel, in Halide: one pipeline conditions a window, and another runs the network on it.

Neither needs Halide's runtime. Their large arrays come from `halide_malloc` in c/window.c.
"""
