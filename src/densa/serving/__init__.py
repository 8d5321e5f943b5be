"""`densa serve`: a saved model behind MLflow's scoring protocol."""
