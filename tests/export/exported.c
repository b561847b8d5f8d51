#include "tests/export/exported.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include "tests/support/scratch_file.h"

#ifdef __SANITIZE_ADDRESS__
#define SANITIZERS " -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
#else
#define SANITIZERS ""
#endif

bool succeeds(const char *command) {
  char line[2 * PATH_MAX];
  snprintf(line, sizeof line, "cd '%s' && %s", scratch_folder(), command);
  return system(line) == 0;  // NOLINT(cert-env33-c)
}

bool file_has(const char *name, const char *text) {
  const file_bytes file = bytes_of_file(scratch_path(name));
  const bool found = strstr((const char *)file.at, text) != NULL;
  free(file.at);
  return found;
}

static void *symbol_of(const exported *x, const char *name) {
  void *symbol = dlsym(x->library, name);
  cr_assert_not_null(symbol, "%s", dlerror());
  return symbol;
}

exported build_export(tg_program *program, const tg_tensor *inputs, int input_count, int output_count,
                      const char *code) {
  cr_assert_eq(tg_export_c(program, inputs, scratch_folder(), "model"), TG_OK, "%s", tg_tape_error(t));
  FILE *out = fopen(scratch_path("caller.c"), "w");
  cr_assert_not_null(out);
  fputs(
      "#include \"model.c\"\n"
      "static model_state state;\n"
      "typedef char has_the_stated_size[sizeof state == model_STATE_BYTES ? 1 : -1];\n"
      "double start(void) { return memset(&state, 0xFF, sizeof state), model_init(&state), 0; }\n"
      "int call(void **arguments) { return (void)arguments, model_run(&state",
      out);
  for (int i = 0; i < input_count + output_count; i++) fprintf(out, ", arguments[%d]", i);
  fprintf(out, "); }\n%s\n", code);
  cr_assert_eq(fclose(out), 0);

  // Each library has a name of its own, since the loader remembers them.
  static int count;
  char name[32], command[256];
  snprintf(name, sizeof name, "model%d.so", count++);
  snprintf(command, sizeof command,
           "cc -std=c99 -pedantic -Wall -Wextra -Werror%s -pipe -shared -fPIC caller.c -lm -o %s", SANITIZERS, name);
  cr_assert(succeeds(command), "the export does not compile");
  const exported x = {dlopen(scratch_path(name), RTLD_NOW), input_count, output_count};
  cr_assert_not_null(x.library, "%s", dlerror());
  call_export(&x, "start");
  return x;
}

void close_export(const exported *x) { dlclose(x->library); }

double call_export(const exported *x, const char *function) { return ((double (*)(void))symbol_of(x, function))(); }

static size_t bytes_in(tg_tensor x) { return x.tape ? (size_t)tg_numel(x) * tg_dtype_size(tg_dtype_of(x)) : 0; }

// Each argument is a block of its exact size, so that ASan sees an access past it.
int run_export(const exported *x, const tg_tensor *inputs, const tg_tensor *like, tg_tensor *outputs) {
  const int count = x->input_count + x->output_count;
  void **arguments = (void **)calloc((size_t)count + 1, sizeof *arguments);
  for (int i = 0; i < count; i++) {
    const tg_tensor each = i < x->input_count ? inputs[i] : like[i - x->input_count];
    const size_t bytes = bytes_in(each);
    if (!bytes) continue;
    arguments[i] = memset(malloc(bytes), 0, bytes);
    if (i < x->input_count) memcpy(arguments[i], tg_data(each), bytes);
  }
  const int error = ((int (*)(void **))symbol_of(x, "call"))(arguments);
  for (int i = 0; i < x->output_count; i++)
    outputs[i] =
        like[i].tape ? tg_constant(t, tg_dtype_of(like[i]), tg_shape(like[i]), arguments[x->input_count + i]) : TG_NONE;
  for (int i = 0; i < count; i++) free(arguments[i]);
  free((void *)arguments);
  return error;
}
