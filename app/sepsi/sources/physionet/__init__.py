"""The files of the PhysioNet 2019 challenge."""
