"""Tools for a compression that the user wrote: certify it, measure it, or refute it."""
