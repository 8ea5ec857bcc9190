"""From recordings to answers: window scores, embeddings, beats, episodes and summaries."""
