"""From text to typed IR."""
