"""Rate limiters and circuit breakers decide when a request may be sent."""
