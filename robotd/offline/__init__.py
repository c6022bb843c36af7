"""Drivers on a virtual clock: fast simulation, replay and what builds on them."""
