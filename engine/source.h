// Turns a return address into a file and line. It reads debug information, so call it only to report a failure.
#pragma once

// "model.c:42", or "" if the program has no debug information there or the library was built without libbacktrace.
typedef struct {
  char text[96];
} source_line;
source_line tgi_source_line(const void *return_address);
