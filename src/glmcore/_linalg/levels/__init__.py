"""Linear algebra with the dummies D of the absorbed factors, which are never written out.

    cells          which levels share rows
    information    D'WD, solved by conjugate gradients once the largest factor is eliminated
    laplacian      their preconditioner, for levels that are poorly connected
    covariance     the inverse of D'WD, where the other factors are small enough for a dense matrix
"""
