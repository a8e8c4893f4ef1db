# The recording of values.
