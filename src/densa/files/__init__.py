"""Finding and reading the table in a file, and writing files safely."""
