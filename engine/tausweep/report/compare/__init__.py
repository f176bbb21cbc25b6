"""These modules write what `tausweep compare` and `tausweep nightly` print."""
