"""The process around a launch: signals, closed output streams and a blocked event loop."""
