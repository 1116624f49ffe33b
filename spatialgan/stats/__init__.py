"""Arrays in, numbers out: resampling, intervals, scores and spectra."""
