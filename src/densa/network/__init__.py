"""The mathematics in plain NumPy: the reference that the compiled engine is held to."""
