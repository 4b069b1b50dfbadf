/* How a call tells Fortran that it has failed. Each library that includes this
 * has a last error of its own. */
#ifndef DS_FORTRAN_FAILURES_H
#define DS_FORTRAN_FAILURES_H

#include <ds/tap.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local char lastError[2048];

/* With no `ierr`, a failure ends the program, as in Fortran's own I/O. */
static void settle(int code, int *ierr) {
  if (ierr) {
    *ierr = code;
  } else if (code != DS_OK) {
    fprintf(stderr, "ds: error: %s\n", lastError);
    exit(1);
  }
}

/* For a call of the C API, whose last error `explain` gives. */
static void passOn(int code, const char *(*explain)(void), int *ierr) {
  if (code != DS_OK)
    snprintf(lastError, sizeof lastError, "%s", explain());
  settle(code, ierr);
}

__attribute__((format(printf, 2, 3))) static void
refuse(int *ierr, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(lastError, sizeof lastError, format, arguments);
  va_end(arguments);
  settle(DS_ERR_ARGUMENT, ierr);
}

#endif
