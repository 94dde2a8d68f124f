/* The C interface of glmcore. Put glmcore.get_include() on the include path; there is nothing to link.

   Call glmcore_import() once, and make a workspace for each thread, with the GIL. The other functions
   need no GIL and allocate nothing. Later versions only add members at the end of glmcore_api. */
#ifndef GLMCORE_H
#define GLMCORE_H

#include <Python.h>
#include <stddef.h>

#define GLMCORE_API_VERSION 1

enum glmcore_status {
    GLMCORE_OK = 0,
    GLMCORE_BAD_INPUT = 1,     /* NaN, infinity, a negative weight, or a response outside the family's range */
    GLMCORE_INVALID_MEANS = 2, /* the coefficients, or the start, give a mean that the family does not allow */
    GLMCORE_SINGULAR = 3,      /* dependent or nearly dependent columns */
    GLMCORE_NO_INTERIOR_MAXIMUM = 4, /* separation or an edge is suspected */
    GLMCORE_NOT_CONVERGED = 5
}; /* For 2 to 5, glmcore.fit in Python finds the cause and returns the estimate or its limit. */

typedef struct glmcore_workspace glmcore_workspace;

typedef struct {
    ptrdiff_t n;
    const double *x; /* without the intercept: row i, column j is x[i * row_stride + j * column_stride] */
    ptrdiff_t row_stride, column_stride;
    const double *y;
    const double *weights; /* or NULL */
    const double *offset;  /* or NULL */
} glmcore_data;

typedef struct {
    double deviance;
    double dispersion;
    double df_resid;
    double theta; /* where it was estimated, else NaN */
    int n_iter;
} glmcore_summary;

/* Coefficient vectors have k = columns + intercept entries, the intercept first; matrices are k by k.
   Any output that is not wanted may be NULL. */
typedef struct {
    int version;

    /* With the GIL. `link` may be NULL for the default. `parameter` is theta or the Tweedie power, and is
       otherwise ignored; a theta of 0 is estimated by `fit`. Returns NULL with an exception set on failure. */
    glmcore_workspace *(*workspace_new)(const char *family, const char *link, double parameter, ptrdiff_t columns,
                                        int intercept);
    void (*workspace_free)(glmcore_workspace *workspace);

    /* A whole fit. `start` may be NULL. `covariance` includes the dispersion. Only GLMCORE_OK writes outputs. */
    int (*fit)(glmcore_workspace *workspace, const glmcore_data *data, const double *start, double *coef,
               double *covariance, glmcore_summary *summary);

    /* One pass at `coef`: the deviance, and at dispersion 1 the score and the expected information X'WX. */
    int (*one_pass)(glmcore_workspace *workspace, const glmcore_data *data, const double *coef, double *deviance,
                    double *score, double *information);

    /* Each row's mean, working weight and score (d loglik / d eta); the working response is eta + score / weight. */
    int (*rows)(glmcore_workspace *workspace, ptrdiff_t n, const double *eta, const double *y, const double *weights,
                double *mean, double *working_weight, double *score);
} glmcore_api;

/* With the GIL. Returns NULL with an exception set on failure. */
static inline const glmcore_api *glmcore_import(void) {
    const glmcore_api *api = NULL;
    PyObject *module = PyImport_ImportModule("glmcore.capi");
    PyObject *capsule = module ? PyObject_GetAttrString(module, "_TABLE") : NULL;
    if (capsule) api = (const glmcore_api *)PyCapsule_GetPointer(capsule, "glmcore.capi._TABLE");
    Py_XDECREF(capsule);
    Py_XDECREF(module);
    if (api && api->version < GLMCORE_API_VERSION) {
        PyErr_SetString(PyExc_ImportError, "This module was built for a newer glmcore than the one installed.");
        return NULL;
    }
    return api;
}

#endif
