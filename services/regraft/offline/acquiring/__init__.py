"""Buying missing values for a table: the list to buy, the answers, and trials of a budget."""
