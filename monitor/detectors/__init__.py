"""Detection methods as numeric kernels, shared by the stream and by tables."""
