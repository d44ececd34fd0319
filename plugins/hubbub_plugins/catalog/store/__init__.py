"""The catalogue keeps its crawls' queues in Redis, as `hb1:{catalog:site:NAME}:*`, and its leases.

If they are lost, each site starts a new crawl, and no row is lost. Rows are in the tables `catalog_*`. Sites,
marks, visits, reports and weights carry `format = 1`.
"""
