"""What every part needs and none owns: compiling, threads, progress, files and wording."""
