"""The parts of `fuse_ops`: how operands are read, who joins whom, and the functions made."""
