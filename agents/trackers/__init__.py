"""Our trackers: Bayes filters, and networks on top of the matched filter."""
