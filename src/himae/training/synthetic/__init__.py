"""The synthetic tasks: windows whose rhythm, beats, rate, quality and polarity are known.

Simulated and real pulses are replayed on invented and real beat sequences, passed through random sensors
and spoilt by motion. Every label made here is model-labelled. Windows are made in large batches on the
training device, so that no loader holds training up.
"""
