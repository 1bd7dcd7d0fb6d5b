"""A package, so that its conftest and test files may share their names with others."""
