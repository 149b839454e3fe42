"""Wording that messages in several layers share."""


def counted(number: int, noun: str) -> str:
    """A count such as "1 row" or "5,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
