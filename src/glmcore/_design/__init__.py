"""Arrays, tables and formulas as column blocks, and all checks of input.

`prepare` is the way in for `fit`, and `formulas.prepare` for `glm`. Each gives a `schema.Prepared`: the `blocks.Rows`
that the kernel reads, and the `Schema` that builds them again for new data. From the bottom up:

    columns/       one argument or column, from any library, as numbers or as a factor
    blocks, schema, checks, missing, response, arrays
                   the model matrix and its recipe, bad values and gaps, y, and X as a plain matrix
    expressions/   what a formula computes from columns
    terms/         products of numbers and factors as blocks, for tables and formulas alike
    formulas/      text as expressions and terms
    selection, inputs, state
                   a fitted schema's terms, its training values and its saved form
"""
