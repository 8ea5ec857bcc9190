"""Time, windows, conditioning and simulation: NumPy only, no files."""
