"""What the bundled models learn from besides masking. Every label made here is model-labelled.

Windows are made in batches of tensors on the training device, so that no loader holds it up.
"""
