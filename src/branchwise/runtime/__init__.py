"""What every part needs and none owns: compiling, threads, progress and writing files."""
