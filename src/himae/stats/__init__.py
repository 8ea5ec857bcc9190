"""Statistics for observations that come in clusters, such as the windows of one participant."""
