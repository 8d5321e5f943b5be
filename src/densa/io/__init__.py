"""Find and read the table in a file; write files safely."""
