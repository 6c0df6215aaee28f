"""Writing a scene or a graph out. Nothing here decides where anything goes."""
