"""Which sketches suit the input, by what its metrics declare. Better none than a wrong one."""
