"""Age classes, as commonly used for wild chimpanzees."""

MIN_AGES_YEARS = {"adult": 15, "adolescent": 10, "juvenile": 5, "infant": 0}


def get_age_class(birth_year: int | None, year: int) -> str | None:
    """Return None if `birth_year` is unknown, or later than `year`."""
    if birth_year is None:
        return None
    return next((name for name, age in MIN_AGES_YEARS.items() if year - birth_year >= age), None)
