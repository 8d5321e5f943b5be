"""What each column is, and how it becomes inputs of a network."""
