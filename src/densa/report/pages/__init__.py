"""Results as HTML pages and drawings. Each module imports only the libraries that it needs."""
