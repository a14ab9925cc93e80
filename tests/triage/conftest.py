from tests.training.conftest import sepsi

__all__ = ["sepsi"]
