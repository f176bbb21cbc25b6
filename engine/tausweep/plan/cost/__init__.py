"""These modules estimate what a sweep will cost, and keep the rates at which it was billed."""
