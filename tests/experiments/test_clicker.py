from scripts.experiments import clicker


def test_a_trainer_in_another_process_teaches_a_trick_through_an_input():
    assert clicker.measure(2, short=True)["trick_share"] > 0.7  # By chance it is a third.
