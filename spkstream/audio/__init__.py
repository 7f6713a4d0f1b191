"""Audio in 10 ms frames: resampling, spectra, the frame buffer and augmentation.

Every process imports this package, so it uses numpy's FFT and not scipy's.
"""
