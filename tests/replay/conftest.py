from tests.service.conftest import deployment

__all__ = ["deployment"]
