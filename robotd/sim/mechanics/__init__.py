"""The emulated body in its world: motion and sensing, in compiled code."""
