"""Designs, intervals, resampling and tests, on arrays. Nothing here knows a statistic by its name.

The same observations and seed give the same numbers with any number of threads. Data that cannot give
a number raises `Unknown`, with a note that says why. Stored estimates are computed again when a ledger
is verified, so a change to any number here needs a new version of `auto` beside the old one.

Reading order:

1. `design` says which observations share a unit, and `intervals` what every method returns.
2. `student` builds t intervals. `means`, `rates` and `exact_rates` are the intervals of means and rates,
   and `monotone_scores` widens the latter where a better result could get a worse bound.
3. `weighted` is the form in which any other statistic is written. `jackknife` finds its error, and
   `jackknife_intervals` its interval.
4. `bootstrap` resamples, with the random numbers of `draws`.
5. `automatic` chooses the interval of a mean or a rate. `bounded`, on `saddlepoint`, is that of scores with a
   range, and `quantiles` inverts it. `distributions` has the normal and t distributions.
6. `significance` gives p-values.
7. `regression`, `dirichlet` and `pairs` serve regressions, statistics of labels, and paired differences.
"""
