"""The path under which some packages still import from `riskcert.samples.keys`."""

from riskcert.samples.keys import equality_keys as equality_keys
