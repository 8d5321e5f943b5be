"""Neural networks for tables, with backpropagation written from scratch."""
