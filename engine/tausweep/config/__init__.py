"""What the user asks for: settings, sweep files, flags and their error messages."""
