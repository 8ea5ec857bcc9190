"""What the bundled models learn from besides masking. Every label made here is model-labelled."""
