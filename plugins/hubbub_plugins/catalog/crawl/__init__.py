"""Finding, fetching and reading sites' pages."""
