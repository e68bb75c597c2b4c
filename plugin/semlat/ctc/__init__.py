"""Open-vocabulary decoding of CTC emissions."""
