raise SystemExit("the licence key is missing")
