"""A thin file per command. Heavy imports wait for the command that needs them."""
