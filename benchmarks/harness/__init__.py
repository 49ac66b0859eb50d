"""What the benchmarks and the tests both run against."""
