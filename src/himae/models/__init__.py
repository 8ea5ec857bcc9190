"""Model folders, the bundled weights, and the choice of a back end."""
