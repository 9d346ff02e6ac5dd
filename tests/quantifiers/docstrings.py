"""What a public quantifier's docstring must hold."""

import doctest


def check_docstring(cls):
    """It describes each of the class's own parameters, and has an example that passes."""
    for parameter in cls().get_params().keys() - {"learner"}:
        assert f"    {parameter}: " in cls.__doc__
    example = doctest.DocTestParser().get_doctest(cls.__doc__, {cls.__name__: cls}, "", None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted
    assert not result.failed
