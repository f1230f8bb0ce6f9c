"""The names of the measures of association, which the command line needs without numpy."""

MEASURES = ("logdice", "pmi", "log-likelihood")
