"""`Tree`, `Model`, prediction and the saved format."""
