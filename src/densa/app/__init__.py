"""`densa app`: the library in a browser."""
