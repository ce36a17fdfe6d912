"""Calibrated beam training: the supervised agents of Ma et al. and of the channel-attention paper."""
