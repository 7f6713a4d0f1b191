"""Which one room a person is in, when several hear them."""
