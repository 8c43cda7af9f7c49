"""What every kernel is built from: JIT options, SIMD lanes and state tables."""
