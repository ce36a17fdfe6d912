"""The agent of the BRNN-LSTM paper."""
