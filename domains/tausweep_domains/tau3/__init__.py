"""τ³-bench's text domains: airline, retail and telecom."""
