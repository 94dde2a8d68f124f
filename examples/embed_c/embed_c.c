/* A whole fit and one pass from C. Arrays are float64 buffers, such as NumPy's, and the caller supplies the outputs. */
#include "glmcore.h"

#include <string.h>

static const glmcore_api *glm;

enum { X, Y, WEIGHTS, OFFSET, COEF, VECTOR, MATRIX, ARRAYS };

typedef struct {
    Py_buffer views[ARRAYS]; /* `buf` is NULL for None */
    glmcore_data data;
    glmcore_workspace *workspace;
} Call;

static int view(PyObject *array, Py_buffer *out, int flags, Py_ssize_t size) {
    if (array == Py_None) return 0;
    if (PyObject_GetBuffer(array, out, flags | PyBUF_FORMAT) < 0) return -1;
    if (strcmp(out->format, "d") == 0 && (size < 0 ? out->ndim == 2 : out->len == 8 * size)) return 0;
    PyErr_SetString(PyExc_ValueError, "Each array must be float64, and of the right size.");
    return -1;
}

static void end(Call *call) {
    glm->workspace_free(call->workspace);
    for (int i = 0; i < ARRAYS; i++) PyBuffer_Release(&call->views[i]);
}

/* Reads (family, link, parameter, intercept, X, y, weights, offset, coef, vector, matrix). */
static int begin(Call *call, PyObject *args) {
    const char *family, *link;
    double parameter;
    int intercept;
    PyObject *a[ARRAYS];
    Py_buffer *v = call->views;
    memset(call, 0, sizeof *call);
    if (!PyArg_ParseTuple(args, "szdpOOOOOOO", &family, &link, &parameter, &intercept, a + X, a + Y, a + WEIGHTS,
                          a + OFFSET, a + COEF, a + VECTOR, a + MATRIX))
        return -1;
    if (PyObject_CheckBuffer(a[X]) == 0) PyErr_SetString(PyExc_TypeError, "X must be an array.");
    if (PyErr_Occurred() || view(a[X], v + X, PyBUF_STRIDES, -1) < 0) return -1;

    Py_ssize_t n = v[X].shape[0], columns = v[X].shape[1], k = columns + intercept;
    Py_ssize_t sizes[ARRAYS] = {0, n, n, n, k, k, k * k};
    for (int i = Y; i < ARRAYS; i++)
        if (view(a[i], v + i, PyBUF_C_CONTIGUOUS | (i >= VECTOR ? PyBUF_WRITABLE : 0), sizes[i]) < 0) return -1;

    /* Strides count values, not bytes. */
    call->data = (glmcore_data){n, v[X].buf, v[X].strides[0] / 8, v[X].strides[1] / 8, v[Y].buf, v[WEIGHTS].buf,
                                v[OFFSET].buf};
    call->workspace = glm->workspace_new(family, link, parameter, columns, intercept);
    return call->workspace ? 0 : -1;
}

/* Starts from coef if it is given. Writes the estimate to the vector, and its covariance to the matrix. */
static PyObject *fit(PyObject *self, PyObject *args) {
    Call call;
    PyObject *result = NULL;
    if (begin(&call, args) == 0) {
        glmcore_summary s = {0};
        Py_buffer *v = call.views;
        int status;
        Py_BEGIN_ALLOW_THREADS
        status = glm->fit(call.workspace, &call.data, v[COEF].buf, v[VECTOR].buf, v[MATRIX].buf, &s);
        Py_END_ALLOW_THREADS
        result = Py_BuildValue("i{sdsdsdsdsi}", status, "deviance", s.deviance, "dispersion", s.dispersion, "df_resid",
                               s.df_resid, "theta", s.theta, "n_iter", s.n_iter);
    }
    end(&call);
    return result;
}

/* Writes the score at coef to the vector, and X'WX to the matrix. */
static PyObject *one_pass(PyObject *self, PyObject *args) {
    Call call;
    PyObject *result = NULL;
    if (begin(&call, args) == 0) {
        double deviance = 0;
        Py_buffer *v = call.views;
        int status = GLMCORE_BAD_INPUT;
        Py_BEGIN_ALLOW_THREADS
        if (v[COEF].buf)
            status = glm->one_pass(call.workspace, &call.data, v[COEF].buf, &deviance, v[VECTOR].buf, v[MATRIX].buf);
        Py_END_ALLOW_THREADS
        result = Py_BuildValue("id", status, deviance);
    }
    end(&call);
    return result;
}

static PyMethodDef methods[] = {
    {"fit", fit, METH_VARARGS, "Returns the status and the summary."},
    {"one_pass", one_pass, METH_VARARGS, "Returns the status and the deviance."},
    {NULL},
};

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "embed_c", NULL, -1, methods};

PyMODINIT_FUNC PyInit_embed_c(void) {
    glm = glmcore_import();
    return glm ? PyModule_Create(&module) : NULL;
}
