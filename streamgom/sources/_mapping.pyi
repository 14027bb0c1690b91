class Mapping:
    address: int
    torn: bool
    def __init__(self, descriptor: int, start: int, length: int) -> None: ...
