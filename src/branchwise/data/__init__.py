"""Files and frames in; the schema; columns encoded once."""
