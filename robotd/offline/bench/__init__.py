"""`robotd bench`: the speed of the horde's kernel on this computer."""
