"""What is fitted to the target before the networks: text scores, level means and trends."""
