"""The whole compiler put together: the default pipeline, traces, checks and compilation."""
