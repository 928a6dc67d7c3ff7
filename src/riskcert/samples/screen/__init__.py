"""The screen for samples that are plainly not independent.

It can only refuse, so it costs no beta. Passing it proves nothing.
"""
