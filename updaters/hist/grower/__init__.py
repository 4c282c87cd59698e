"""The grower: decides which nodes to split and where, from histograms alone."""
