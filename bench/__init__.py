"""glmcore's benchmark. Run `python -m bench --help` from the repository root; README.md gives the method."""
