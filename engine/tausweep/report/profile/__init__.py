"""These modules write what `tausweep profile` prints."""
