"""Each module here is a suite: a list named WORKLOADS, found by the module's name."""
