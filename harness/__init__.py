"""Real daemons, servers, devices and audio, for tests and benchmarks. Not part of the wheel."""
