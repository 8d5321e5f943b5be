"""The fitted thing, and the recipes that fit it."""
