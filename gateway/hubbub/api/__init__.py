"""The types that plugins see. Import them from `hubbub`."""
