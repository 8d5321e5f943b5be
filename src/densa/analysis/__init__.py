"""The jobs. Each returns a plain result and prints nothing."""
