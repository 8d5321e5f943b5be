"""The mathematics of `densa.network`, in the Python that `densa.engine.simd` compiles."""
