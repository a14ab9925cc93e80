"""Which variables tell cases apart: the analysis of the adjudicated-labels paper."""
