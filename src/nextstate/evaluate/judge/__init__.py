"""A model that scores predictions on five dimensions, and a test for choosing one."""
