"""The one epoch loop, the state that it continues from, and the parts that steer it."""
