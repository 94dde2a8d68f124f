"""Terms over named columns: their parts, their contrasts, and the blocks that hold their products."""
