"""What the bundled models learn from besides masking. Every label made here is model-labelled.

Windows are made in batches of tensors on the training device, since a GPU needs 100,000 a second.
"""
