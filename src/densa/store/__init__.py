"""A model to and from its file."""
