"""HiMAE: an open masked autoencoder for wrist PPG."""
