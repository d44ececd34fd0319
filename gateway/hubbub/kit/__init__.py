"""What plugins share. `docs/kit.md` describes each name."""
