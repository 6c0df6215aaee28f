"""One module for each method; pruning; evaluation."""
