"""Code that the experiments share: options, reports, metrics, timing and a fitted CRF."""
