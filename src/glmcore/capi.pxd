# The C interface for Cython. include/glmcore.h documents it; put glmcore.get_include() on the include path.

from libc.stddef cimport ptrdiff_t


cdef extern from "glmcore.h":
    enum:
        GLMCORE_API_VERSION
        GLMCORE_OK
        GLMCORE_BAD_INPUT
        GLMCORE_INVALID_MEANS
        GLMCORE_SINGULAR
        GLMCORE_NO_INTERIOR_MAXIMUM
        GLMCORE_NOT_CONVERGED

    ctypedef struct glmcore_workspace

    ctypedef struct glmcore_data:
        ptrdiff_t n
        const double* x
        ptrdiff_t row_stride
        ptrdiff_t column_stride
        const double* y
        const double* weights
        const double* offset

    ctypedef struct glmcore_summary:
        double deviance
        double dispersion
        double df_resid
        double theta
        int n_iter

    ctypedef struct glmcore_api:
        int version
        glmcore_workspace* (*workspace_new)(const char* family, const char* link, double parameter, ptrdiff_t columns,
                                            int intercept) except NULL
        void (*workspace_free)(glmcore_workspace* workspace) noexcept
        int (*fit)(glmcore_workspace* workspace, const glmcore_data* data, const double* start, double* coef,
                   double* covariance, glmcore_summary* summary) noexcept nogil
        int (*one_pass)(glmcore_workspace* workspace, const glmcore_data* data, const double* coef, double* deviance,
                        double* score, double* information) noexcept nogil
        int (*rows)(glmcore_workspace* workspace, ptrdiff_t n, const double* eta, const double* y,
                    const double* weights, double* mean, double* working_weight, double* score) noexcept nogil

    const glmcore_api* glmcore_import() except NULL
