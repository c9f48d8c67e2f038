"""Everything that must be equal for a comparison to be fair. It names no method."""
