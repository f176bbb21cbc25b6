"""The domains that ship with tausweep. They use its public API only."""
