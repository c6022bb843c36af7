"""What demons and learners see of the signals."""
