"""The built-in samplers of rows and of columns."""
