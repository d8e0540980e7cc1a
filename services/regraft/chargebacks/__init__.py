"""Chargebacks: joined to the decision log, searched for concentrations, and learnt from."""
