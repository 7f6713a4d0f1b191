"""Message formats, keys and clients. This package does not import numpy."""
