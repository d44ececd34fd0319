"""Everything that speaks Redis. `redis.asyncio` runs here through trio-asyncio, and nowhere else."""
