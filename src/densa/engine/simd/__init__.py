"""A small compiler from Python to vector instructions. It knows nothing of networks."""
