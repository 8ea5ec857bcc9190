"""Files in and out: recordings, tables, manifests and the window store."""
