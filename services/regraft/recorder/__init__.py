"""The part that writes the decision log."""
