"""The page that `howsure review serve` shows. It is no part of the public interface."""

try:
    import starlette  # noqa: F401
    import uvicorn  # noqa: F401
except ImportError as error:
    raise ImportError(f"the page needs {error.name}: pip install 'howsure[review]'") from None
