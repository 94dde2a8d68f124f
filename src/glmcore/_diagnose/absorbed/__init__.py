"""Rank and separation where factors are absorbed.

The rows here are `written_out`. Their coefficients are an intercept that stays 0, the columns, and then the levels.

    census         what each cell holds, and the levels that counting shows to be separated
    overlap        how far the factors' dummies depend on each other
    partialling    the columns less their regression on the levels
    dependence     which of them the levels and the others explain
    separation     a separating direction that needs several levels or columns
"""
