"""Everything that a persona, an owner or a script can ask for."""
