"""The path under which some packages still import from `riskcert.samples.numbered`."""

from riskcert.samples.numbered import Pool as Pool
from riskcert.samples.numbered import by_content as by_content
from riskcert.samples.numbered import evenly_spaced as evenly_spaced
from riskcert.samples.numbered import probe as probe
